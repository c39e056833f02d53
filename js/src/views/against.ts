/** A metric as the horizontal axis, from the points that the parts hold. */

import { interpolate, upTo } from '../charts/lines';
import type { Detail } from '../sources/curve-parts';
import type { Series } from '../sources/parts';

/**
 * The curve with the axis's value at each of its steps, or NaN. That is exact if the axis has all
 * its points, and else is estimated between those that it has.
 */
export function joined(one: Series, axes: Series[]): Detail {
  const axis = axes.find(({ worker, attempt }) => worker === one.worker && attempt === one.attempt);
  const order = [...(axis?.step.keys() ?? [])].sort((a, b) =>
    axis ? axis.step[a] - axis.step[b] : 0,
  );
  const [steps, values] = [axis?.step, axis?.value].map((column) =>
    order.map((i) => column?.[i] ?? NaN),
  );
  const exact = !axis || axis.count === axis.step.length;
  const x = one.step.map((step) => {
    const known = exact
      ? steps[upTo(steps, step) - 1] === step
      : step >= steps[0] && step <= steps[steps.length - 1];
    const value = known ? interpolate(steps, values, step) : NaN;
    return Number.isFinite(value) ? value : NaN;
  });
  return { ...one, x, unmatched: x.filter(Number.isNaN).length };
}
