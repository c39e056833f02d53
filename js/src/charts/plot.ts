import uPlot from 'uplot';

import { formatClock, formatInteger } from '../format';
import { ALERT, onThemeChange } from './colours';
import { align, type Area, type Line } from './lines';
import { type Scale, type ScaleOptions, verticalScale } from './scales';

export interface Axes extends ScaleOptions {
  x: 'step' | 'time';
}

const GRID = { stroke: 'rgba(128, 128, 128, 0.16)', width: 1 };
const WHOLE_STEPS = [...Array(16).keys()].flatMap((p) => [1, 2, 5].map((n) => n * 10 ** p));
const CLOCK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440, 2880, 10080, 43200].map((minutes) => minutes * 60),
);
const PIXELS_PER_TICK = 28;

/** One uPlot chart that keeps the user's zoom through every update. */
export class Plot {
  private chart?: uPlot;
  private layout = '';
  private lines: Line[] = [];
  private axes: Axes = { x: 'step' };
  private areas: Area[] = [];
  private scale: Scale = verticalScale([], 1, {});
  private zoom: [number, number] | null = null;
  private range: [number, number] = [0, 1];
  private readonly resizer = new ResizeObserver(() => this.chart?.setSize(this.size()));
  private readonly stopTheme = onThemeChange(() => this.chart?.redraw(false, true));

  constructor(
    private readonly element: HTMLElement,
    private readonly onHover: (x: number | null) => void,
    private readonly onZoom: (zoomed: boolean) => void,
  ) {
    this.resizer.observe(element);
  }

  update(lines: Line[], axes: Axes, areas: Area[] = []): void {
    const zoom = axes.x === this.axes.x ? this.zoom : null;
    const bands = lines.flatMap(({ colour, x, band }) => (band ? [{ colour, x, ...band }] : []));
    [this.lines, this.axes, this.areas] = [lines, axes, [...areas, ...bands]];
    this.zoomTo(zoom);
  }

  zoomTo(zoom: Plot['zoom']): void {
    this.zoom = zoom;
    this.onZoom(zoom !== null);
    const { lines, axes } = this;
    const [from, to] = zoom ?? [
      Math.min(...lines.map(({ x }) => x[0])),
      Math.max(...lines.map(({ x }) => x[x.length - 1])),
    ];
    this.range = [from, Math.max(to, from + 1, from + Math.abs(from) * 1e-12)];
    const inside = lines.flatMap(({ x, y }) =>
      Array.from(y).filter((_, i) => x[i] >= from && x[i] <= to),
    );
    for (const { x, low, high } of this.areas) {
      const shown = (_: number, i: number) => !x || (x[i] >= from && x[i] <= to);
      inside.push(...Array.from(low).filter(shown), ...Array.from(high).filter(shown));
    }
    const scale = verticalScale(inside, Math.floor(this.size().height / PIXELS_PER_TICK), axes);
    this.scale = scale;
    const data = align(lines, (y) => scale.place(y));

    const layout = JSON.stringify([axes, lines.map((line) => [line.colour, line.faint])]);
    if (this.chart && layout === this.layout) {
      this.chart.setData(data);
      this.chart.redraw(false, true);
      return;
    }
    this.layout = layout;
    this.chart?.destroy();
    this.chart = new uPlot(this.options(), data, this.element);
    this.chart.over.addEventListener('dblclick', () => this.zoomTo(null));
  }

  destroy(): void {
    this.resizer.disconnect();
    this.stopTheme();
    this.chart?.destroy();
  }

  private size(): { width: number; height: number } {
    return { width: Math.max(120, this.element.clientWidth), height: this.element.clientHeight };
  }

  private options(): uPlot.Options {
    const { axes } = this;
    const style = getComputedStyle(this.element);
    const axis = {
      stroke: () => style.color,
      font: `11px ${style.fontFamily}`,
      ticks: { show: false },
    };
    return {
      ...this.size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { setScale: false }, bind: { dblclick: () => null } },
      scales: { x: { time: false, range: () => this.range }, y: { range: () => [0, 1] } },
      axes: [
        {
          ...axis,
          size: 24,
          space: (_, __, ___, max) => 34 + 6 * formatInteger(max).length,
          grid: { show: false },
          incrs: axes.x === 'time' ? CLOCK_STEPS : WHOLE_STEPS,
          values: (_, ticks) => ticks.map(axes.x === 'time' ? formatClock : formatInteger),
        },
        {
          ...axis,
          grid: GRID,
          size: () => 12 + 6.6 * Math.max(4, ...this.scale.ticks.map(({ label }) => label.length)),
          splits: () => this.scale.ticks.map(({ at }) => at),
          values: () => this.scale.ticks.map(({ label }) => label),
        },
      ],
      series: [
        {},
        ...this.lines.map((line) => ({
          stroke: line.faint ? `${line.colour}50` : line.colour,
          fill: axes.unit === 'bytes' ? `${line.colour}1c` : undefined,
          width: 1.5,
          points: { size: 4, width: 1, space: 14, fill: line.colour, filter: pointsToMark },
        })),
      ],
      hooks: {
        drawAxes: [(chart) => this.shadeAreas(chart)],
        draw: [(chart) => !axes.unit && this.markNonFinite(chart)],
        setCursor: [
          (chart) => {
            const left = chart.cursor.left ?? -1;
            this.onHover(left < 0 ? null : chart.posToVal(left, 'x'));
          },
        ],
        setSelect: [(chart) => this.zoomToSelection(chart)],
      },
    };
  }

  private zoomToSelection(chart: uPlot): void {
    const { left, width } = chart.select;
    chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > 4) this.zoomTo([chart.posToVal(left, 'x'), chart.posToVal(left + width, 'x')]);
  }

  private shadeAreas(chart: uPlot): void {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const { colour, x, low, high } of this.areas) {
      const xs = x ?? this.range;
      const corner = (i: number, side: ArrayLike<number>): [number, number] => [
        chart.valToPos(xs[i], 'x', true),
        chart.valToPos(this.scale.place(side[x ? i : 0]) ?? NaN, 'y', true),
      ];
      ctx.beginPath();
      for (let i = 1; i < xs.length; i++) {
        const corners = [corner(i - 1, low), corner(i, low), corner(i, high), corner(i - 1, high)];
        if (xs[i] < xs[i - 1] || corners.flat().some(Number.isNaN)) continue;
        ctx.moveTo(...corners[3]);
        for (const point of corners) ctx.lineTo(...point);
      }
      ctx.fillStyle = `${colour}30`;
      ctx.fill();
    }
    ctx.restore();
  }

  /** A curve that turns to NaN must not simply end. */
  private markNonFinite(chart: uPlot): void {
    const { ctx, bbox } = chart;
    ctx.fillStyle = ALERT;
    for (const line of this.lines) {
      for (let i = 0; i < line.y.length; i++) {
        if (Number.isFinite(line.y[i])) continue;
        const x = chart.valToPos(line.x[i], 'x', true);
        if (x >= bbox.left - 1 && x <= bbox.left + bbox.width + 1) {
          ctx.fillRect(x - devicePixelRatio, bbox.top, 2 * devicePixelRatio, 9 * devicePixelRatio);
        }
      }
    }
  }
}

/** All points of a sparse curve; of a dense one, those between gaps, which no line would show. */
function pointsToMark(chart: uPlot, series: number, sparse: boolean): number[] | null {
  if (sparse) return null;
  const heights = chart.data[series];
  const own = [...heights.keys()].filter((i) => heights[i] !== undefined);
  const drawn = (n: number) => typeof heights[own[n]] === 'number';
  return own.filter((_, n) => drawn(n) && !drawn(n - 1) && !drawn(n + 1));
}
