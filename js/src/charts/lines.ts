/** Getting curves into the shape that uPlot draws: one shared, sorted x. */

export interface Line {
  label: string;
  colour: string;
  x: ArrayLike<number>;
  y: ArrayLike<number>;
  /** An earlier pass over the same steps. */
  faint?: boolean;
  /** Filled behind the line, with an entry for each `x`, which must then be sorted. */
  band?: { low: ArrayLike<number>; high: ArrayLike<number> };
}

/** A shaded range behind the lines. Without `x` it has one low and high, and spans the chart. */
export interface Area {
  colour: string;
  x?: ArrayLike<number>;
  low: ArrayLike<number>;
  high: ArrayLike<number>;
}

// With more restarts than this the steps are simply out of order, and are sorted instead.
const MAX_PASSES = 8;

/** Steps may go back, after a resume or a second run. Each pass is then a line of its own. */
export function passes(line: Line): Line[] {
  const [x, y] = [Array.from(line.x), Array.from(line.y)];
  const starts = [...x.keys()].filter((i) => i === 0 || x[i] < x[i - 1]);
  if (starts.length <= 1) return [line];
  if (starts.length > MAX_PASSES || starts.length * 2 > x.length) {
    const order = [...x.keys()].sort((a, b) => x[a] - x[b]);
    return [{ ...line, x: order.map((i) => x[i]), y: order.map((i) => y[i]) }];
  }
  return starts.map((start, n) => ({
    ...line,
    x: x.slice(start, starts[n + 1]),
    y: y.slice(start, starts[n + 1]),
    faint: n < starts.length - 1,
  }));
}

/** `undefined` is an x that a line does not have; `null` is a gap in it. */
export type Column = (number | null | undefined)[];

/** Unlike `uPlot.join`, this keeps every one of several points with the same x. */
export function align(lines: Line[], place: (y: number) => number | null): [number[], ...Column[]] {
  const xs: number[] = [];
  const columns: Column[] = lines.map(() => []);
  const next = lines.map(() => 0);
  for (;;) {
    let x = Infinity;
    lines.forEach((line, n) => {
      if (next[n] < line.x.length && line.x[next[n]] < x) x = line.x[next[n]];
    });
    if (x === Infinity) return [xs, ...columns];
    xs.push(x);
    lines.forEach((line, n) => {
      const y = line.x[next[n]] === x ? line.y[next[n]++] : undefined;
      columns[n].push(y === undefined ? y : place(y));
    });
  }
}

/** The position of the point nearest to `x` in a sorted line; the last of equals. */
export function nearest(line: Line, x: number): number {
  let [low, high] = [0, line.x.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (line.x[middle] <= x) low = middle + 1;
    else high = middle;
  }
  const after = low < line.x.length && (low === 0 || line.x[low] - x < x - line.x[low - 1]);
  return after ? low : low - 1;
}
