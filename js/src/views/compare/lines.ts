/** The lines of a comparison's charts. */

import type { Line } from '../../charts/lines';
import type { Group, Spread } from '../../sources/comparison-parts';

export const mostRuns = ({ runs }: Spread): number => runs.reduce((a, b) => Math.max(a, b), 0);

/**
 * A group's mean, in a band of one standard deviation.
 * A mean jumps where a run begins or ends, so the stretches with fewer runs are faint lines apart.
 */
export function groupLines({ label, colour, dashed }: Group, spread: Spread): Line[] {
  const { step, mean, deviation, runs } = spread;
  const most = mostRuns(spread);
  const starts = [...runs.keys()].filter((i) => i === 0 || runs[i] !== runs[i - 1]);
  return starts.flatMap((start, n) => {
    const [x, y, d] = [step, mean, deviation].map((all) => all.subarray(start, starts[n + 1]));
    if (runs[start] === 0) return [];
    const faint = runs[start] < most;
    const band = { low: y.map((v, i) => v - d[i]), high: y.map((v, i) => v + d[i]) };
    const name = faint ? `${label} (${runs[start]} of ${most})` : label;
    return [{ label: name, colour, dashed, x, y, faint, ...(runs[start] > 1 && { band }) }];
  });
}
