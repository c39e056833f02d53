import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';

import { formatClock, formatInteger, formatNumber, formatReading } from '../format';
import { type Area, type Line, nearest, passes } from './lines';
import { type Axes, Plot } from './plot';
import { useVisible } from './visibility';

interface Props extends Axes {
  title: string;
  lines: Line[];
  areas?: Area[];
  /** How many points were recorded, which may be more than are drawn. */
  count: number;
  children?: ComponentChildren;
}

// A model may have a learning rate for each of its layers.
const LEGEND_ENTRIES = 8;

export function LineChart(props: Props): JSX.Element {
  const { title, lines, areas, count, x, unit, log, children } = props;
  const element = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot | null>(null);
  const visible = useVisible(element);
  const [hover, setHover] = useState<number | null>(null);
  const [zoomed, setZoomed] = useState(false);
  const drawn = useMemo(() => lines.flatMap(passes), [lines]);

  useEffect(() => () => plot.current?.destroy(), []);
  useEffect(() => {
    if (!visible || !element.current) return;
    plot.current ??= new Plot(element.current, setHover, setZoomed);
    plot.current.update(drawn, { x, unit, log }, areas);
  }, [visible, drawn, areas, x, unit, log]);

  const points = (hover === null ? lines : drawn.filter((line) => !line.faint)).map((line) => {
    const i = hover === null ? line.x.length - 1 : nearest(line, hover);
    return { line, x: line.x[i], y: line.y[i] };
  });
  const say = (y: number) => {
    if (!unit) return formatNumber(y, hover === null ? 4 : 7);
    return Number.isNaN(y) ? 'unknown' : formatReading(y, unit);
  };
  const at = points[0]?.x ?? 0;

  return (
    <figure class="dx-card dx-chart" aria-label={title} data-points={count}>
      <figcaption>
        <span class="dx-chart-title" title={title}>
          {title}
        </span>
        <span class="dx-legend">
          {points.slice(0, LEGEND_ENTRIES).map(({ line, y }) => (
            <span key={line.label} title={String(y)}>
              {lines.length > 1 && <i style={{ background: line.colour }} />}
              {lines.length > 1 && `${line.label} `}
              <b>{say(y)}</b>
            </span>
          ))}
          {points.length > LEGEND_ENTRIES && (
            <span class="dx-muted">and {points.length - LEGEND_ENTRIES} more</span>
          )}
        </span>
      </figcaption>
      <div class="dx-plot" ref={element} />
      <div class="dx-chart-foot">
        <span>
          {x === 'step' ? `step ${formatInteger(at)}` : `${formatClock(Math.round(at))} elapsed`}
        </span>
        {children}
        {zoomed && (
          <button class="dx-link" onClick={() => plot.current?.zoomTo(null)}>
            Reset zoom
          </button>
        )}
      </div>
    </figure>
  );
}
