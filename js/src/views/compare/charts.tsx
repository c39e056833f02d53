import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';

import { LineChart } from '../../charts/line-chart';
import { formatInteger, plural } from '../../format';
import type { Comparison, Group } from '../../sources/comparison-parts';
import { WEIGHTS } from '../../sources/curve-parts';
import { useChartSettings } from '../chart-settings';
import { groupLines, mostRuns } from './lines';

interface Props {
  comparison: Comparison;
  /** A position in the comparison's metrics. */
  metric: number;
  /** Without these, each session has a line. */
  groups?: Group[];
  /** The labels of the lines that the user has switched off. */
  off: string[];
  log: boolean;
}

export function ComparedChart({ comparison, metric, groups, off, log }: Props): JSX.Element | null {
  const { name } = comparison.metrics[metric];
  const [{ smoothing }] = useChartSettings();
  const { lines, curves, spreads } = useMemo(() => {
    const { curves: all } = comparison.metrics[metric];
    const on = groups?.filter(({ label }) => !off.includes(label));
    const shown = comparison.sessions.flatMap((session, n) => {
      const curve = all[n];
      const wanted = on?.some(({ members }) => members.includes(n)) ?? !off.includes(session.label);
      return curve && wanted ? [{ ...session, ...curve }] : [];
    });
    const lines =
      on?.flatMap((group) => {
        const spread = group.spreads[metric];
        return spread ? groupLines(group, spread) : [];
      }) ??
      shown.map(({ label, colour, dashed, step, value, smooth }) => ({
        label,
        colour,
        dashed,
        x: step,
        y: value,
        smooth: smooth?.[WEIGHTS.indexOf(smoothing)],
      }));
    return { lines, curves: shown, spreads: on?.flatMap(({ spreads }) => spreads[metric] ?? []) };
  }, [comparison, metric, groups, off, smoothing]);
  if (lines.length === 0) return null;

  const count = curves.reduce((sum, curve) => sum + curve.count, 0);
  const nonfinite = curves.reduce((sum, curve) => sum + curve.nonfinite, 0);
  const width = Math.max(1, ...(spreads ?? []).map((spread) => spread.width));
  const uneven = spreads?.some((spread) => Math.min(...spread.runs) < mostRuns(spread));
  const words = spreads
    ? [
        'mean ± SD',
        width > 1 && `over ${formatInteger(width)} steps`,
        uneven && 'faint where runs are missing',
      ]
    : [curves.some((c) => c.value.length < c.count) && `extremes of ${plural(count, 'point')}`];
  const note = words.filter(Boolean).join(', ');
  return (
    <LineChart title={name} lines={lines} count={count} x="step" log={log}>
      {nonfinite > 0 && <span class="dx-alert">{formatInteger(nonfinite)} NaN or Inf</span>}
      {note && <span title={note}>{note}</span>}
      {!groups && smoothing > 0 && (
        // For a saved image, which has no control beside it.
        <span hidden>smoothed {smoothing}</span>
      )}
    </LineChart>
  );
}
