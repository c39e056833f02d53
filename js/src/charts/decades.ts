/** A log10 scale between whole powers of ten. */

export interface Decades {
  /** From 0 to 1, by a value's size. */
  share(value: number): number;
  ticks: { at: number; label: string }[];
}

const MAX_GAPS = 5;

/** Zeros and non-finite values have no say in the range. */
export function decades(values: Iterable<number>): Decades {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    const power = Math.log10(Math.abs(value));
    if (Number.isFinite(power)) [low, high] = [Math.min(low, power), Math.max(high, power)];
  }
  low = low > high ? 0 : Math.floor(low);
  high = Math.max(low + 1, Math.ceil(high));
  const gap = Math.ceil((high - low) / MAX_GAPS);
  const powers = Array.from({ length: high - low + 1 }, (_, n) => low + n);
  return {
    share: (value) => Math.max(0, Math.min(1, (Math.log10(Math.abs(value)) - low) / (high - low))),
    ticks: powers
      .filter((power) => power % gap === 0)
      .map((power) => ({ at: (power - low) / (high - low), label: power ? `1e${power}` : '1' })),
  };
}
