import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';

import { PALETTE, sessionColour } from '../../charts/colours';
import { axisKey, type ChartView, LineChart } from '../../charts/line';
import type { AxisKind } from '../../charts/line/across';
import { type Line, placed } from '../../charts/line/lines';
import { formatInteger, plural } from '../../format';
import type { CurveQuery, MetricSeries, Series, SummaryPart } from '../../generated/parts';
import { joined } from '../curves/against';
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
import { elapsed, isFamily, lineColour, STEP_TIME, unitOf, workerName } from '../curves/series';
import { saySmoothing, smoothingLevel } from '../curves/smoothing';

const ABANDONED = '#8d949c';

interface Props {
  name: string;
  series: MetricSeries[];
  summary: SummaryPart | undefined;
  x?: AxisKind;
  /** The curves of the metric that is the horizontal axis. */
  against?: Series[];
  log?: boolean;
  robust?: boolean;
  /** One of WEIGHTS, or 0. */
  smoothing?: number;
  actions?: ComponentChildren;
}

/** What tells a line from the others of its chart. */
function lineLabel(chart: string, one: MetricSeries, all: MetricSeries[]): string {
  const family = all.every((other) => other.chart === chart);
  const own = family
    ? one.name.slice(chart.length + 1) || (chart === STEP_TIME ? 'step' : 'group0')
    : one.name;
  const words = [
    all.some(({ name }) => name !== chart) && own,
    all.some(({ worker }) => worker !== one.worker) && workerName(one.worker),
    one.attempt !== undefined && 'abandoned',
  ];
  return words.filter(Boolean).join(', ') || 'kept';
}

/** The first line has the session's colour, and the others what is left of the palette. */
function colours(series: MetricSeries[], session: string): string[] {
  const own = sessionColour(session);
  const parts = series.some(({ name }) => lineColour(name));
  // Its neighbours in the palette could be taken for it, so the one that contrasts most comes next.
  const second = own === PALETTE[1] ? PALETTE[0] : PALETTE[1];
  const order = parts ? PALETTE : [...new Set([own, second, ...PALETTE])];
  return series.map((one, n) =>
    one.attempt === undefined ? (lineColour(one.name) ?? order[n % order.length]) : ABANDONED,
  );
}

export function MetricChart(props: Props): JSX.Element {
  const { name, series, summary, x = 'step', against, log, smoothing = 0 } = props;
  const [id, start] = [summary?.session_id ?? '', summary?.created ?? series[0].time[0]];
  const [view, setView] = useState<ChartView>({ visible: false, zoom: null });
  const axis = x === 'metric' ? against?.at(0)?.name : undefined;
  const range = view.zoom?.axis === axisKey(x, axis) ? view.zoom.range : undefined;
  const used = [...series, ...(axis ? (against ?? []) : [])];

  const bounds =
    range && (x === 'time' ? microseconds(range, start) : { low: range[0], high: range[1] });
  const rough = (one: Series) => isThinned(one) || (!!axis && !!against?.some(isThinned));
  const names = namesOf(series.filter(rough));
  const query: CurveQuery | null =
    (range || axis) && names.length
      ? { names, workers: workersOf(used), axis: x, against: axis, ...bounds }
      : null;
  const version = x === 'metric' ? versionOf(used, 'step') : versionOf(used, x, bounds?.high);
  const { details, lack } = useDetail(query, view.visible, version);

  const shown: Series[] = useMemo(
    () =>
      series.map(
        (one) =>
          details?.find((other) => sameCurve(one, other)) ??
          (axis && against ? joined(one, against) : one),
      ),
    [series, details, axis, against],
  );
  const level = useMemo(
    () => series.map(({ density }) => smoothingLevel(density, smoothing)),
    [series, smoothing],
  );
  const lines = useMemo(() => {
    const inks = colours(series, id);
    return shown.map((one, n): Line => {
      const line = {
        label: lineLabel(name, series[n], series),
        colour: inks[n],
        x: one.x ?? (x === 'step' ? one.step : elapsed(one, start)),
        y: one.value,
        smooth: one.smooth?.[level[n]],
        steps: one.x && one.step,
        dashed: one.attempt !== undefined,
      };
      return one.x || (x === 'time' && one.time.includes(0)) ? placed(line) : line;
    });
  }, [name, series, shown, id, start, x, level]);
  const clock = useMemo(() => {
    const finest = details?.find(({ attempt, step }) => attempt === undefined && step.length);
    const rising = finest?.step.every((step, i) => i === 0 || step >= finest.step[i - 1]);
    return finest && rising && !finest.time.includes(0)
      ? { step: finest.step, time: elapsed(finest, start) }
      : undefined;
  }, [details, start]);

  const sum = (curves: Series[], size: (one: Series) => number) =>
    curves.reduce((total, one) => total + size(one), 0);
  const [nonfinite, unmatched] = [
    sum(series, (one) => one.nonfinite),
    sum(shown, (one) => one.unmatched ?? (x === 'time' ? one.time.filter((t) => !t).length : 0)),
  ];
  const [drawn, workers] = [
    new Set(series.map(({ worker }) => worker)).size,
    summary?.workers ?? 1,
  ];
  const someOfAll = isFamily(series[0])
    ? workers > 1 && workerName(series[0].worker)
    : drawn >= PALETTE.length && workers > drawn && `${drawn} of ${plural(workers, 'worker')}`;
  const smoothed = smoothing > 0 && saySmoothing(level, smoothing);
  return (
    <LineChart
      title={namesOf(series).length === 1 ? series[0].name : name}
      identity={series[0].name}
      lines={lines}
      count={sum(series, (one) => one.count)}
      x={x}
      against={axis}
      log={log}
      robust={props.robust}
      unit={unitOf(name)}
      clock={clock}
      actions={props.actions}
      onView={setView}
    >
      {nonfinite > 0 && <span class="dx-alert">{formatInteger(nonfinite)} NaN or Inf</span>}
      {log && shown.some((one) => one.value.some((value) => value <= 0)) && (
        <span>values of 0 or less are not drawn</span>
      )}
      {someOfAll && <span title="The Workers tab covers all of them">{someOfAll}</span>}
      <Thinning shown={shown} lack={lack} zoomed={!!range && !lack} />
      {axis && !details && against?.some(isThinned) && (
        <span>{axis} is estimated from its thinned points</span>
      )}
      {unmatched > 0 && (
        <span>
          {plural(unmatched, 'point')} without {axis ? `${axis} at their step` : 'a time'}
        </span>
      )}
      {/* Unless it is a surprise, it is for a saved image, which has no control beside it. */}
      {smoothed && <span hidden={smoothed.startsWith('smoothed')}>{smoothed}</span>}
    </LineChart>
  );
}
