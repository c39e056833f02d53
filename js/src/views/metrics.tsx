import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';

import { PALETTE, sessionColour } from '../charts/colours';
import { LineChart } from '../charts/line-chart';
import { formatInteger, plural } from '../format';
import type { Series, Summary } from '../sources/parts';
import { Choice, contains, Empty, Loading, Search } from './pieces';
import { byChart, elapsed, lineColour, STEP_TIME } from './series';
import { useParts } from './use-parts';

// More charts than this come at the press of a button.
const PAGE = 48;

export const NoMetrics = (): JSX.Element => (
  <Empty line={'dash_ext.log({"loss": loss})'}>
    No metric yet. PyTorch training is recorded by itself, from its first step. In another loop, or
    for metrics of your own:
  </Empty>
);

interface ChartProps {
  name: string;
  series: Series[];
  summary: Summary | undefined;
  x?: 'step' | 'time';
  log?: boolean;
}

/** What tells a line from the others of its chart. */
function lineLabel(chart: string, one: Series, all: Series[]): string {
  const own = one.name.slice(chart.length + 1) || (chart === STEP_TIME ? 'step' : 'group0');
  return [
    all.some(({ name }) => name !== chart) && own,
    all.some(({ worker }) => worker !== one.worker) && `worker ${one.worker}`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function MetricChart({ name, series, summary, x = 'step', log }: ChartProps): JSX.Element {
  const [id, created] = [summary?.session_id ?? '', summary?.created];
  const lines = useMemo(
    () =>
      series.map((one, n) => ({
        label: lineLabel(name, one, series),
        colour:
          lineColour(one.name) ??
          (series.length > 1 ? PALETTE[n % PALETTE.length] : sessionColour(id)),
        x: x === 'step' ? one.step : elapsed(one, created),
        y: one.value,
      })),
    [name, series, id, created, x],
  );
  const sum = (size: (one: Series) => number) =>
    series.reduce((total, one) => total + size(one), 0);
  const title = series.length === 1 ? series[0].name : name;
  const [count, nonfinite] = [sum((one) => one.count), sum((one) => one.nonfinite)];
  return (
    <LineChart
      title={title}
      lines={lines}
      count={count}
      x={x}
      log={log}
      unit={name === STEP_TIME ? 'seconds' : undefined}
    >
      {nonfinite > 0 && <span class="dx-alert">{formatInteger(nonfinite)} NaN or Inf</span>}
      {log && series.some((one) => one.value.some((value) => value <= 0)) && (
        <span>values of 0 or less are not drawn</span>
      )}
      {sum((one) => one.value.length) < count && (
        <span title="Each stretch's minimum and maximum are drawn. Exports hold every point.">
          extremes of {plural(count, 'point')}
        </span>
      )}
    </LineChart>
  );
}

export function Metrics({ wanted }: { wanted?: { metric?: string } }): JSX.Element {
  const { summary, metrics } = useParts('summary', 'metrics');
  const [search, setSearch] = useState(wanted?.metric ?? '');
  useEffect(() => {
    if (wanted?.metric !== undefined) setSearch(wanted.metric);
  }, [wanted]);
  const [x, setX] = useState<'step' | 'time'>('step');
  const [log, setLog] = useState(false);
  const [limit, setLimit] = useState(PAGE);
  const groups = useMemo(() => byChart(metrics?.series ?? []), [metrics]);
  if (!metrics) return <Loading />;
  if (!groups.length) return <NoMetrics />;
  const found = groups.filter(([, series]) => series.some(({ name }) => contains(name, search)));
  return (
    <>
      <div class="dx-controls">
        <Search label="Find a metric" value={search} onChange={setSearch} />
        <Choice<'step' | 'time'>
          label="Horizontal axis"
          value={x}
          onChange={setX}
          options={[
            ['step', 'Step'],
            ['time', 'Time'],
          ]}
        />
        <Choice
          label="Scale"
          value={log}
          onChange={setLog}
          options={[
            [false, 'Linear'],
            [true, 'Log'],
          ]}
        />
      </div>
      {found.length === 0 && <Empty>No metric’s name contains “{search}”.</Empty>}
      <div class="dx-grid">
        {found.slice(0, limit).map(([name, series]) => (
          <MetricChart key={name} name={name} series={series} summary={summary} x={x} log={log} />
        ))}
      </div>
      {found.length > limit && (
        <button class="dx-link" onClick={() => setLimit(limit + PAGE)}>
          Show more of {plural(found.length, 'metric')}
        </button>
      )}
    </>
  );
}
