import type { JSX } from 'preact';
import { useEffect, useReducer, useRef } from 'preact/hooks';

import { onThemeChange, PALETTE, sessionColour } from '../../charts/colours';
import { asText, type PlotlyCode, usePlotly } from '../../charts/use-plotly';
import { Notice } from '../pieces';
import { columnLabel, type Row, splitColumn } from './rows';
import { sweepAxis, type SweepAxis } from './sweep-axes';

// With less room an axis's labels run into the next, so the plot scrolls instead.
const AXIS_PIXELS = 76;
const GRID = 'rgba(128, 128, 128, 0.2)';

type Range = [number, number];
type Brush = Range | Range[] | undefined;
type Handlers = Record<string, (event: never) => void>;
type Drawn = HTMLDivElement & {
  data: { dimensions: { constraintrange?: Brush }[] }[];
  on(name: string, handler: (event: never) => void): void;
  removeAllListeners(name: string): void;
};

interface Shared {
  rows: Row[];
  selected: ReadonlySet<string>;
  code: PlotlyCode;
  onSelect: (paths: string[]) => void;
}

interface PlotProps {
  code: PlotlyCode;
  label: string;
  trace: object;
  layout: object;
  leastWidth?: number;
  /** Made for the element that plotly has drawn in. */
  handlers: (drawn: Drawn) => Handlers;
}

function Plot({ code, label, trace, layout, leastWidth, handlers }: PlotProps): JSX.Element {
  const { element, plotly, error, width } = usePlotly(code, 'sweep');
  const [theme, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => onThemeChange(() => redraw(undefined)), []);
  const latest = useRef(handlers);
  useEffect(() => void (latest.current = handlers));
  // As text: the list is renewed every second, and plotly writes into what it is given.
  const figure = JSON.stringify([trace, layout]);

  useEffect(() => {
    const target = element.current as Drawn | null;
    if (!target || !plotly || !width) return;
    const [ownTrace, ownLayout] = JSON.parse(figure) as object[];
    const { color, fontFamily } = getComputedStyle(target);
    const whole = {
      width,
      height: target.clientHeight,
      paper_bgcolor: 'rgba(0, 0, 0, 0)',
      plot_bgcolor: 'rgba(0, 0, 0, 0)',
      font: { family: fontFamily, size: 12, color },
      ...ownLayout,
    };
    const config = { displayModeBar: false, typesetMath: false };
    void plotly.react(target, [ownTrace], whole, config).then(() => {
      for (const name of Object.keys(latest.current(target))) {
        target.removeAllListeners(name);
        target.on(name, (event) => latest.current(target)[name](event));
      }
    });
  }, [element, plotly, width, figure, theme]);

  return (
    <div class="dx-sweep-scroll">
      <Notice text={error} />
      <div
        class="dx-sweep-plot"
        role="img"
        aria-label={label}
        ref={element}
        style={{ minWidth: `${leastWidth ?? 0}px` }}
      />
    </div>
  );
}

const axisOf = (rows: Row[], column: string): SweepAxis =>
  sweepAxis(
    rows.map(({ cells }) => cells.get(column)),
    splitColumn(column)[0] === 'config',
  );

const described = ({ ticks, labels, range }: SweepAxis) => ({
  tickvals: ticks,
  ticktext: labels.map(asText),
  range,
});

/**
 * plotly snaps a brush to an axis's ticks, so each run gets one. It tells ticks apart by their
 * labels, so each of those ends in its number, in invisible characters. They are drawn as text.
 */
function withEveryPlace({ places, ticks, labels, range }: SweepAxis): object {
  const tickvals = [...new Set([...ticks, ...places])].sort((a, b) => a - b);
  const invisible = (n: number) => n.toString(2).replace(/./g, (bit) => '\u200b\u200c'[+bit]);
  const ticktext = tickvals.map((tick, n) => (labels[ticks.indexOf(tick)] ?? '') + invisible(n));
  return { tickvals, ticktext, range };
}

const titleOf = (column: string, axis: SweepAxis) =>
  asText(columnLabel(column)) + (axis.isLogarithmic ? ' (log)' : '');

function isWithin(place: number, brush: Brush): boolean {
  if (!brush) return true;
  const ranges = (Array.isArray(brush[0]) ? brush : [brush]) as Range[];
  return ranges.some(([low, high]) => place >= low && place <= high);
}

export function ParallelCoordinates(
  props: Shared & { columns: string[]; colouredBy: string },
): JSX.Element {
  const { rows, columns, colouredBy, code, onSelect } = props;
  // By the axis's title, which changes when its scale does.
  const brushes = useRef(new Map<string, Brush>());
  const axes = columns.map((column) => axisOf(rows, column));
  const titles = columns.map((column, n) => titleOf(column, axes[n]));
  const trace = {
    type: 'parcoords',
    dimensions: axes.map((axis, n) => ({
      ...withEveryPlace(axis),
      label: titles[n],
      values: axis.places,
      constraintrange: brushes.current.get(titles[n]),
    })),
    line: {
      color: axisOf(rows, colouredBy).places,
      colorscale: [PALETTE[4], PALETTE[0], PALETTE[2], PALETTE[1]].map((c, n) => [n / 3, c]),
    },
    unselected: { line: { color: '#888', opacity: 0.25 } },
    labelangle: -20,
    labelfont: { size: 12 },
    tickfont: { size: 11, shadow: 'none' },
    rangefont: { size: 1, color: 'rgba(0, 0, 0, 0)' },
  };
  const handlers = (drawn: Drawn) => ({
    plotly_restyle() {
      // Axes can be dragged into another order.
      const dimensions = drawn.data[0].dimensions as { label: string; constraintrange?: Brush }[];
      brushes.current = new Map(dimensions.map((one) => [one.label, one.constraintrange]));
      const brushed = titles.map((title) => brushes.current.get(title));
      const within = (_: Row, row: number) =>
        axes.every(({ places }, n) => isWithin(places[row], brushed[n]));
      onSelect(brushed.some(Boolean) ? rows.filter(within).map(({ path }) => path) : []);
    },
  });
  return (
    <Plot
      {...{ code, trace, handlers }}
      label="Parallel coordinates plot"
      layout={{ margin: { t: 70, r: 80, b: 16, l: 60 } }}
      leastWidth={AXIS_PIXELS * (columns.length - 1) + 140}
    />
  );
}

export function Scatter(props: Shared & { x: string; y: string }): JSX.Element {
  const { rows, selected, code, onSelect } = props;
  const [x, y] = [props.x, props.y].map((column) => axisOf(rows, column));
  const chosen = [...rows.keys()].filter((n) => selected.has(rows[n].path));
  const said = (row: Row, column: string) =>
    asText(`${columnLabel(column)}: ${row.cells.get(column) ?? 'none'}`);
  const trace = {
    type: 'scatter',
    mode: 'markers',
    x: x.places,
    y: y.places,
    hoverinfo: 'text',
    hovertext: rows.map((r) => [asText(r.name), said(r, props.x), said(r, props.y)].join('<br>')),
    marker: { size: 9, color: rows.map(({ session_id }) => sessionColour(session_id)) },
    selectedpoints: chosen.length > 0 ? chosen : null,
  };
  const axis = (column: string, own: SweepAxis) => ({
    ...described(own),
    title: { text: titleOf(column, own) },
    type: 'linear',
    automargin: true,
    zeroline: false,
    gridcolor: GRID,
  });
  const layout = {
    margin: { t: 8, r: 12, b: 44, l: 56 },
    dragmode: 'select',
    xaxis: axis(props.x, x),
    yaxis: axis(props.y, y),
  };
  const handlers = () => ({
    // plotly also sends this, without a range, whenever it has drawn.
    plotly_selected(event?: { range?: object; points: { pointIndex: number }[] }) {
      if (event?.range) onSelect(event.points.map(({ pointIndex }) => rows[pointIndex].path));
    },
    plotly_deselect: () => onSelect([]),
  });
  return <Plot {...{ code, trace, layout, handlers }} label="Scatter plot" />;
}
