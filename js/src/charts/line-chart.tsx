import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';

import { formatNumber, formatReading } from '../format';
import type { Clock } from '../sources/curve-parts';
import { type Range, sayPlace, shareOf, valueAt, widened } from './across';
import { IconButton } from './icons';
import { saveImage } from './image';
import { type Area, type Line, nearest, passes } from './lines';
import { type Axes, fullRange, type Gestures, Plot, type Scene } from './plot';
import { withRoom } from './repaint';
import { usePointing } from './use-pointing';
import { useVisible } from './visibility';

interface Props extends Axes {
  title: string;
  lines: Line[];
  areas?: Area[];
  /** How many points were recorded, which may be more than are drawn. */
  count: number;
  /** The name of the metric that is the horizontal axis. */
  against?: string;
  /** Finer than the session's, over the stretch that is zoomed to. */
  clock?: Clock;
  /** Buttons beside the title. */
  actions?: ComponentChildren;
  /** Told what the user is looking at, so that finer lines can be fetched. */
  onView?: (view: ChartView) => void;
  children?: ComponentChildren;
}

export interface ChartView {
  visible: boolean;
  /** A range of the axis that `axis` names. */
  zoom: { axis: string; range: Range } | null;
}

// A model may have a learning rate for each of its layers.
const LEGEND_ENTRIES = 8;
// Characters that nearly every value fits in, with its average or without.
const VALUE_ROOM = { raw: 7, smoothed: 15 };
// As shares of the width: how near the cursor must be to a mark to read it, and a key's move.
const NEAR = 0.012;
const KEY_MOVE = 0.02;
const KEYS =
  'Drag or press + and − to zoom. Click or use the arrow keys to leave the cursor. Escape resets both.';

export const axisKey = (x: Axes['x'], against = ''): string => `${x} ${against}`;

export function LineChart(props: Props): JSX.Element {
  const { title, lines, areas, count, x, against, unit, log, robust, onView } = props;
  const figure = useRef<HTMLElement>(null);
  const element = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot | null>(null);
  const visible = useVisible(element);
  const [chosen, setZoom] = useState<ChartView['zoom']>(null);
  const zoom = chosen?.axis === axisKey(x, against) ? chosen : null;
  const [cut, setCut] = useState(false);
  const drawn = useMemo(() => lines.filter((line) => line.x.length).flatMap(passes), [lines]);
  // A curve fills its chart exactly, until it grows.
  const [firstCount] = useState(count);
  const growing = count !== firstCount && x !== 'metric';
  const range = useMemo(
    () => zoom?.range ?? (growing ? withRoom(fullRange(drawn, x)) : fullRange(drawn, x)),
    [zoom, growing, drawn, x],
  );
  const pointing = usePointing(drawn, x, range, visible, props.clock);
  const { cursor, marks } = pointing;
  const at =
    pointing.at !== null && (!zoom || Math.abs(shareOf(pointing.at, range) - 0.5) <= 0.5)
      ? pointing.at
      : null;
  const scene: Scene = useMemo(
    () => ({ lines: drawn, axes: { x, unit, log, robust }, areas: areas ?? [], marks, range }),
    [drawn, x, unit, log, robust, areas, marks, range],
  );

  const gestures: Gestures = {
    hover: (place) => cursor.hover(place === null ? null : pointing.momentAt(place)),
    click: (place) => cursor.park(cursor.parked ? null : pointing.momentAt(place)),
    zoom: (to) => setZoom(to && { axis: axisKey(x, against), range: widened(to, x) }),
  };
  const latest = useRef(gestures);
  latest.current = gestures;

  useEffect(() => () => plot.current?.destroy(), []);
  useEffect(() => onView?.({ visible, zoom }), [onView, visible, zoom]);
  useLayoutEffect(() => {
    if (!visible || !element.current) return;
    plot.current ??= new Plot(element.current, {
      hover: (place) => latest.current.hover(place),
      click: (place) => latest.current.click(place),
      zoom: (to) => latest.current.zoom(to),
    });
    setCut(plot.current.update(scene));
  }, [visible, scene]);
  useLayoutEffect(() => plot.current?.showCursor(at), [at, scene, visible]);

  function press(event: KeyboardEvent): void {
    const share = at === null ? 0.5 : shareOf(at, range);
    const move = { ArrowLeft: -KEY_MOVE, ArrowRight: KEY_MOVE }[event.key];
    const scale = { '+': 0.25, '=': 0.25, '-': 4 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (move) {
      // Past the nearest point, or the cursor of a sparse curve would snap back.
      const next = drawn[0]?.x[nearest(drawn[0], valueAt(share, range)) + Math.sign(move)];
      const further = move > 0 ? Math.max : Math.min;
      const place = valueAt(share + move, range);
      cursor.park(
        pointing.momentAt(Math.max(range[0], Math.min(range[1], further(place, next ?? place)))),
      );
    } else if (scale) {
      const [from, to] = [
        valueAt(share * (1 - scale), range),
        valueAt(share + (1 - share) * scale, range),
      ];
      const whole = fullRange(drawn, x);
      gestures.zoom(scale > 1 && from <= whole[0] && to >= whole[1] ? null : [from, to]);
    } else if (event.key === 'Escape') {
      gestures.zoom(null);
      cursor.park(null);
    } else return;
    event.preventDefault();
  }

  function save(): void {
    const notes = [...(figure.current?.querySelectorAll('.dx-chart-notes > span') ?? [])];
    const axis = { step: 'step', time: 'elapsed time', metric: against }[x];
    const words = [
      `by ${axis}${log ? ', log scale' : ''}`,
      ...notes.map((note) => note.textContent),
    ];
    if (figure.current) void saveImage(figure.current, scene, title, words);
  }

  const read =
    at === null ? lines.filter((line) => line.x.length) : drawn.filter((line) => !line.faint);
  const points = read.map((line) => ({
    line,
    i: at === null ? line.x.length - 1 : nearest(line, at),
  }));
  const say = (y: number) => {
    if (!unit) return formatNumber(y, at === null ? 4 : 6);
    return Number.isNaN(y) ? 'unknown' : formatReading(y, unit);
  };
  const entries = points.slice(0, LEGEND_ENTRIES).map(({ line, i }) => {
    const smooth = line.smooth && ` ~${unit ? say(line.smooth[i]) : formatNumber(line.smooth[i])}`;
    return { line, i, value: say(line.y[i]), smooth };
  });
  // A value beside the title has a width of its own, or each update would lay out the title anew.
  const beside = lines.length > 1 ? [] : entries;
  const room = Math.max(
    0,
    ...beside.map(({ value, smooth = '' }) =>
      Math.max(VALUE_ROOM[smooth ? 'smoothed' : 'raw'], value.length + smooth.length + 1),
    ),
  );
  const places = points.map(({ line, i }) => line.x[i]);
  const place =
    at === null ? places.at(0) : places.sort((a, b) => Math.abs(a - at) - Math.abs(b - at)).at(0);
  const near = marks.filter(
    (mark) => at !== null && Math.abs(shareOf(mark.x, range) - shareOf(at, range)) <= NEAR,
  );
  const told = near.find(({ kind }) => kind === 'finding') ?? near.at(-1);

  return (
    <figure
      class="dx-card dx-chart dx-line-chart"
      aria-label={title}
      data-points={count}
      style={{ '--dx-value': `${room}ch` }}
      ref={figure}
    >
      <figcaption>
        <span class="dx-chart-title" title={title}>
          {title}
        </span>
        <span class="dx-actions">
          {zoom && (
            <button class="dx-link" onClick={() => gestures.zoom(null)}>
              Reset zoom
            </button>
          )}
          {props.actions}
          <IconButton icon="save" label="Save as an image" onClick={save} />
        </span>
      </figcaption>
      <div class="dx-legend" data-smoothed={lines.some(({ smooth }) => smooth)}>
        {entries.map(({ line, i, value, smooth }, n) => (
          <span key={n} title={String(line.y[i])}>
            {lines.length > 1 && <i style={{ background: line.colour }} />}
            {lines.length > 1 && <span class="dx-name">{line.label} </span>}
            <b>{value}</b>
            {line.smooth && (
              <span class="dx-muted" title={`Smoothed: ${line.smooth[i]}`}>
                {smooth}
              </span>
            )}
          </span>
        ))}
        {points.length > LEGEND_ENTRIES && (
          <span class="dx-muted">and {points.length - LEGEND_ENTRIES} more</span>
        )}
      </div>
      <div
        class="dx-plot"
        ref={element}
        role="application"
        tabIndex={0}
        aria-label={KEYS}
        aria-description={marks.map(({ text }) => text).join('; ')}
        onKeyDown={press}
      />
      <div class="dx-chart-foot">
        <span>{place === undefined ? 'no points here' : sayPlace(place, x, against)}</span>
        <div class="dx-chart-notes">
          {props.children}
          {cut && <span>outliers are cut off</span>}
          {told && (
            <em role="note" data-kind={told.kind} title={told.text}>
              {told.text}
            </em>
          )}
        </div>
      </div>
    </figure>
  );
}
