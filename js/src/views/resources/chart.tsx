import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';

import { PALETTE } from '../../charts/colours';
import { type ChartView, LineChart } from '../../charts/line';
import {
  isThinned,
  microseconds,
  namesOf,
  sameCurve,
  Thinning,
  useDetail,
  versionOf,
  workersOf,
} from '../curves/detail';
import { byDevice, elapsed, type Readings, workerName } from '../curves/series';
import { useParts, useSource } from '../use-parts';

/** Each reading's name, and what the legend calls it. */
export type Wanted = Record<string, string>;

interface Props {
  title: string;
  readings: Readings;
  wanted: Wanted;
}

/** Nothing, if none of the readings was ever known. */
export function ResourceChart({ title, readings, wanted }: Props): JSX.Element | null {
  const created = useSource().parts.summary?.created;
  const [{ visible, zoom }, setView] = useState<ChartView>({ visible: false, zoom: null });
  const thinned = Object.keys(wanted)
    .flatMap((name) => readings.get(name) ?? [])
    .filter(isThinned);
  const bounds =
    zoom && thinned.length ? microseconds(zoom.range, created ?? thinned[0].time[0]) : null;
  const { details, lack } = useDetail(
    bounds && {
      names: namesOf(thinned),
      workers: workersOf(thinned),
      device: thinned[0].device,
      axis: 'time',
      ...bounds,
    },
    visible,
    versionOf(thinned, 'time', bounds?.high),
  );
  const lines = useMemo(
    () =>
      Object.entries(wanted).flatMap(([name, label], n) => {
        const series = readings.get(name);
        if (!series || series.nonfinite === series.count) return [];
        const shown = details?.find((one) => sameCurve(one, series)) ?? series;
        const x = elapsed(shown, created ?? series.time[0]);
        return [{ series, shown, label, colour: PALETTE[n], x, y: shown.value }];
      }),
    [readings, wanted, created, details],
  );
  if (!lines.length) return null;
  const { count, unit } = lines[0].series;
  const source = [...new Set(lines.map(({ series }) => series.source))].join(', ');
  return (
    <LineChart title={title} lines={lines} count={count} x="time" unit={unit} onView={setView}>
      <Thinning shown={lines.map(({ shown }) => shown)} lack={lack} zoomed={!!zoom} />
      <span title={source}>{source}</span>
    </LineChart>
  );
}

const DEVICE_MEMORY = {
  'allocator.allocated': 'tensors',
  'allocator.reserved': 'with cache',
  'memory.used': 'device',
};

export function useDevices(): [string, Readings][] {
  const { resources, environment } = useParts('summary', 'resources', 'environment');
  return useMemo(
    () => byDevice(resources?.series ?? [], environment?.hardware),
    [resources, environment],
  );
}

/** Readings are one worker's, and so are the whole job's only if it has no other. */
export function useWhose(readings?: Readings): string {
  const { summary } = useParts('summary');
  const [first] = readings?.values() ?? [];
  return first && (summary?.workers ?? 1) > 1 ? workerName(first.worker) : 'this job';
}

export function MemoryChart(props: { device: string; readings: Readings }): JSX.Element {
  const { device, readings } = props;
  const whose = useWhose(readings);
  const wanted = useMemo(
    () => (device === 'cpu' ? { 'memory.job': whose } : DEVICE_MEMORY),
    [device, whose],
  );
  return <ResourceChart title={`${device} memory`} wanted={wanted} readings={readings} />;
}
