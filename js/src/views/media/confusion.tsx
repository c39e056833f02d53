import type { JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';

import { PALETTE } from '../../charts/colours';
import { cellAt } from '../../charts/layer-map';
import { formatInteger, formatNumber, plural } from '../../format';
import type { ShownConfusion } from '../../generated/parts';

// With more classes a cell has no room for its count.
const MOST_WRITTEN = 20;
const NAMED_MISTAKES = 3;

type MatrixProps = ShownConfusion & { shares: Float64Array; say: (cell: number) => string };

/** A few mistakes among many right answers have to show. */
const strength = (share: number): number => (share > 0 ? 0.1 + 0.65 * Math.sqrt(share) : 0);

function Written({ labels, counts, shares, say }: MatrixProps): JSX.Element {
  const isLong = labels.some((label) => label.length > 3);
  return (
    <table class="dx-confusion" aria-label="Confusion matrix" data-long={isLong}>
      <thead>
        <tr>
          <td />
          {labels.map((label, n) => (
            <th key={n} scope="col" title={label}>
              <span>{label}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {labels.map((label, row) => (
          <tr key={row}>
            <th scope="row" title={label}>
              <span>{label}</span>
            </th>
            {labels.map((_, column) => {
              const cell = row * labels.length + column;
              const colour = PALETTE[Number(row !== column)];
              const background = `color-mix(in srgb, ${colour} ${100 * strength(shares[cell])}%, transparent)`;
              return (
                <td
                  key={column}
                  title={say(cell)}
                  data-empty={!counts[cell]}
                  style={{ background }}
                >
                  {counts[cell]}
                </td>
              );
            })}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Painted({ labels, shares, say }: MatrixProps): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [cell, setCell] = useState<number>();
  const size = labels.length;
  useEffect(() => {
    const context = canvas.current?.getContext('2d');
    if (!context) return;
    context.clearRect(0, 0, size, size);
    shares.forEach((share, n) => {
      if (!share) return;
      context.globalAlpha = strength(share) + 0.25;
      context.fillStyle = PALETTE[Number(n % (size + 1) !== 0)];
      context.fillRect(n % size, Math.floor(n / size), 1, 1);
    });
  }, [shares, size]);
  function point(event: PointerEvent): void {
    const [row, column] = cellAt(event, size, size);
    setCell(row * size + column);
  }
  return (
    <>
      <canvas
        class="dx-confusion"
        role="img"
        aria-label="Confusion matrix"
        ref={canvas}
        width={size}
        height={size}
        onPointerMove={point}
        onPointerLeave={() => setCell(undefined)}
      />
      <small>{cell === undefined || cell >= size ** 2 ? 'Hover to read a cell.' : say(cell)}</small>
    </>
  );
}

export function ConfusionMatrix({ labels, counts }: ShownConfusion): JSX.Element {
  const size = labels.length;
  const { shares, all, right, mistakes } = useMemo(() => {
    const sum = (values: Float64Array) => values.reduce((total, count) => total + count, 0);
    const rows = labels.map((_, row) => sum(counts.subarray(row * size, (row + 1) * size)));
    const wrong = [...counts.keys()].filter((cell) => counts[cell] && cell % (size + 1));
    return {
      shares: counts.map((count, cell) => count && count / rows[Math.floor(cell / size)]),
      all: sum(counts),
      right: sum(counts.filter((_, cell) => cell % (size + 1) === 0)),
      mistakes: wrong.sort((a, b) => counts[b] - counts[a]).slice(0, NAMED_MISTAKES),
    };
  }, [labels, counts, size]);
  const pair = (cell: number) => `${labels[Math.floor(cell / size)]} as ${labels[cell % size]}`;
  const say = (cell: number) =>
    `${pair(cell)}: ${formatInteger(counts[cell])}, ${formatNumber(100 * shares[cell], 3)}% of its row`;
  const Matrix = size > MOST_WRITTEN ? Painted : Written;
  return (
    <>
      <div class="dx-confusion-scroll">
        <Matrix {...{ labels, counts, shares, say }} />
      </div>
      <small class="dx-muted">
        A row is a true class, a column a predicted one. Of {plural(all, 'sample')},{' '}
        {formatInteger(right)} right{all > 0 && ` (${formatNumber((100 * right) / all, 3)}%)`}.
        {mistakes.length > 0 &&
          ` Commonest mistakes: ${mistakes.map((n) => `${pair(n)} (${counts[n]})`).join(', ')}.`}
      </small>
    </>
  );
}
