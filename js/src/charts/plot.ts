import uPlot from 'uplot';

import { formatBytes, formatClock, formatInteger, formatNumber, formatTicks } from '../format';
import { ALERT, onThemeChange } from './colours';
import { align, type Line } from './lines';

export interface Axes {
  x: 'step' | 'time';
  /** "bytes", another resource's unit, or none for a metric. */
  unit?: string;
  log?: boolean;
}

const GRID = { stroke: 'rgba(128, 128, 128, 0.16)', width: 1 };
const WHOLE_STEPS = [...Array(16).keys()].flatMap((p) => [1, 2, 5].map((n) => n * 10 ** p));
const CLOCK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440, 2880, 10080, 43200].map((minutes) => minutes * 60),
);
const BYTE_STEPS = [...Array(56).keys()].map((power) => 2 ** power);

/** One uPlot chart that keeps the user's zoom through every update. */
export class Plot {
  private chart?: uPlot;
  private layout = '';
  private lines: Line[] = [];
  private zoom: { min: number; max: number } | null = null;
  private readonly resizer = new ResizeObserver(() => this.chart?.setSize(this.size()));
  private readonly stopTheme = onThemeChange(() => this.chart?.redraw(false, true));
  private axis?: Axes['x'];

  constructor(
    private readonly element: HTMLElement,
    private readonly onHover: (x: number | null) => void,
    private readonly onZoom: (zoomed: boolean) => void,
  ) {
    this.resizer.observe(element);
  }

  update(lines: Line[], axes: Axes): void {
    if (axes.x !== this.axis) this.setZoom(null);
    this.axis = axes.x;
    this.lines = lines;
    // uPlot's own arithmetic overflows near the ends of a double.
    const data = align(lines, (y) => Math.abs(y) < 1e300 && (!axes.log || y > 1e-300));
    const layout = JSON.stringify([axes, lines.map((line) => [line.colour, line.faint])]);
    if (this.chart && layout === this.layout) {
      this.chart.setData(data);
      return;
    }
    this.layout = layout;
    this.chart?.destroy();
    this.chart = new uPlot(this.options(axes), data, this.element);
    this.chart.over.addEventListener('dblclick', () => this.resetZoom());
  }

  resetZoom(): void {
    this.setZoom(null);
    this.chart?.setData(this.chart.data);
  }

  destroy(): void {
    this.resizer.disconnect();
    this.stopTheme();
    this.chart?.destroy();
  }

  private setZoom(zoom: Plot['zoom']): void {
    this.zoom = zoom;
    this.onZoom(zoom !== null);
  }

  private size(): { width: number; height: number } {
    return { width: Math.max(120, this.element.clientWidth), height: this.element.clientHeight };
  }

  private options(axes: Axes): uPlot.Options {
    const style = getComputedStyle(this.element);
    const axis = {
      stroke: () => style.color,
      font: `11px ${style.fontFamily}`,
      ticks: { show: false },
    };
    const fromZero: uPlot.Range.Function = (_, __, max) => [0, (max || 1) * 1.12];
    return {
      ...this.size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { setScale: false }, bind: { dblclick: () => null } },
      scales: {
        x: { time: false, range: (_, min, max) => this.xRange(min, max) },
        y: axes.log ? { distr: 3 } : axes.unit ? { range: fromZero } : {},
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: 64,
          grid: { show: false },
          incrs: axes.x === 'time' ? CLOCK_STEPS : WHOLE_STEPS,
          values: (_, ticks) => ticks.map(axes.x === 'time' ? formatClock : formatInteger),
        },
        {
          ...axis,
          space: 28,
          grid: GRID,
          size: (_, labels) => 14 + 6.2 * Math.max(5, ...(labels ?? []).map((l) => l?.length ?? 0)),
          ...(axes.unit === 'bytes' && { incrs: BYTE_STEPS }),
          values: (_, ticks: (number | null)[]) => {
            if (axes.log) return ticks.map((tick) => (tick === null ? '' : formatNumber(tick)));
            const known = ticks as number[];
            return axes.unit === 'bytes' ? known.map(formatBytes) : formatTicks(known);
          },
        },
      ],
      series: [
        {},
        ...this.lines.map((line) => ({
          stroke: line.faint ? `${line.colour}50` : line.colour,
          fill: axes.unit === 'bytes' ? `${line.colour}1c` : undefined,
          width: 1.5,
          points: { size: 4, width: 1, space: 14, fill: line.colour },
        })),
      ],
      hooks: {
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

  private xRange(min: number, max: number): uPlot.Range.MinMax {
    if (this.zoom) return [this.zoom.min, this.zoom.max];
    const xs = this.chart?.data[0];
    if (xs?.length) [min, max] = [xs[0], xs[xs.length - 1]];
    return [min, Math.max(max, min + 1)];
  }

  private zoomToSelection(chart: uPlot): void {
    const { left, width } = chart.select;
    if (width > 4) {
      const zoom = { min: chart.posToVal(left, 'x'), max: chart.posToVal(left + width, 'x') };
      this.setZoom(zoom);
      chart.setScale('x', zoom);
    }
    chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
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
