import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';

import { PALETTE } from '../charts/colours';
import { LineChart } from '../charts/line-chart';
import { elapsed, type Readings } from './series';

/** Each reading's name, and what the legend calls it. */
export type Wanted = Record<string, string>;

interface Props {
  title: string;
  readings: Readings;
  wanted: Wanted;
  created: number | null | undefined;
}

/** Nothing, if none of the readings was ever known. */
export function ResourceChart({ title, readings, wanted, created }: Props): JSX.Element | null {
  const lines = useMemo(
    () =>
      Object.entries(wanted).flatMap(([name, label], n) => {
        const series = readings.get(name);
        if (!series || series.nonfinite === series.count) return [];
        return [
          { series, label, colour: PALETTE[n], x: elapsed(series, created), y: series.value },
        ];
      }),
    [readings, wanted, created],
  );
  if (!lines.length) return null;
  const { count, unit } = lines[0].series;
  const source = [...new Set(lines.map(({ series }) => series.source))].join(', ');
  return (
    <LineChart title={title} lines={lines} count={count} x="time" unit={unit}>
      <span title={source}>{source}</span>
    </LineChart>
  );
}

const HOST_MEMORY = { 'memory.job': 'this job' };
const DEVICE_MEMORY = {
  'allocator.allocated': 'tensors',
  'allocator.reserved': 'with cache',
  'memory.used': 'device',
};

export function MemoryChart({
  device,
  ...rest
}: Pick<Props, 'readings' | 'created'> & { device: string }): JSX.Element {
  const wanted = device === 'cpu' ? HOST_MEMORY : DEVICE_MEMORY;
  return <ResourceChart title={`${device} memory`} wanted={wanted} {...rest} />;
}
