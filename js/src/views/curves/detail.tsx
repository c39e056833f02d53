/** Asking the server for more of a chart's curves than the parts hold. */

import type { JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';

import type { Range } from '../../charts/line/lines';
import { plural } from '../../format';
import type { CurveQuery, Series } from '../../generated/parts';
import { poll } from '../../sources/polling';
import { useSource } from '../use-parts';

// As in dash_ext/dashboard/curve_query.py.
const MAX_NAMES = 64;
// A query may read many rows, so a growing curve is asked for again only so often.
const LEAST_PAUSE = 1000;
const PAUSE_PER_WORK = 4;
const RETRY_PAUSE = 5000;

type Counted = Pick<Series, 'value' | 'count'>;

export const isThinned = (one: Counted): boolean => one.value.length < one.count;

export const sameCurve = (a: Series, b: Series): boolean =>
  a.name === b.name && a.worker === b.worker && a.attempt === b.attempt;

export const namesOf = (series: Series[]): string[] => [...new Set(series.map(({ name }) => name))];

export const workersOf = (series: Series[]): string[] => [...new Set(series.map((s) => s.worker))];

/** A range of elapsed seconds as the server counts time. */
export const microseconds = (range: Range, start: number): { low: number; high: number } => ({
  low: Math.floor(start + range[0] * 1e6),
  high: Math.ceil(start + range[1] * 1e6),
});

interface Asked<Answer> {
  answer?: Answer;
  /** Why there is none, where one was wanted. */
  lack?: string;
}

/** The answer to `query`, asked again while `active` whenever `version` has changed. */
export function useAnswer<Query extends object, Answer>(
  ask: ((query: Query, signal: AbortSignal) => Promise<Answer>) | undefined,
  query: Query | null,
  active: boolean,
  version: string,
): Asked<Answer> {
  const key = query && JSON.stringify(query);
  const [asked, setAsked] = useState<Asked<Answer> & { key: string }>();
  const state = useRef({ version, answered: '' });
  state.current.version = version;

  useEffect(() => {
    if (!key || !ask || !active) return;
    return poll(async (signal) => {
      const [wanted, start] = [key + state.current.version, performance.now()];
      if (wanted === state.current.answered) return LEAST_PAUSE;
      try {
        const answer = await ask(JSON.parse(key) as Query, signal);
        if (signal.aborted) return 0;
        state.current.answered = wanted;
        setAsked({ key, answer });
        return Math.max(LEAST_PAUSE, PAUSE_PER_WORK * (performance.now() - start));
      } catch (error) {
        if (signal.aborted) return 0;
        state.current.answered = '';
        setAsked({ key, lack: (error as Error).message });
        return RETRY_PAUSE;
      }
    });
  }, [key, ask, active]);

  if (!key) return {};
  if (!ask) return { lack: 'no more here without the server' };
  return asked?.key === key ? asked : { lack: 'reading the rest…' };
}

/** Of a session's curves. Those with no points in the range are left out. */
export function useDetail(
  query: CurveQuery | null,
  active: boolean,
  version: string,
): { details?: Series[]; lack?: string } {
  const { curves } = useSource();
  const tooMany = !!curves && (query?.names.length ?? 0) > MAX_NAMES;
  const { answer, lack } = useAnswer(curves, tooMany ? null : query, active, version);
  const details = useMemo(() => answer && [...answer.series, ...answer.abandoned], [answer]);
  return { details, lack: tooMany ? 'too many curves to read closer' : lack };
}

/**
 * Changes while points may still arrive inside the range. A curve that has gone past its end adds
 * none, unless a resume takes it back.
 */
export const versionOf = (series: Series[], axis: 'step' | 'time', high = Infinity): string =>
  series.map((one) => (one[axis][one[axis].length - 1] > high ? 'past' : one.count)).join() +
  `/${series.length}`;

/** Says how much of the data a chart shows, unless it is plainly all. */
export function Thinning({
  shown,
  lack,
  zoomed,
}: {
  shown: Counted[];
  lack?: string;
  zoomed: boolean;
}): JSX.Element | null {
  const count = shown.reduce((total, one) => total + one.count, 0);
  if (!shown.some(isThinned)) return zoomed ? <span>every point</span> : null;
  const text = `extremes of ${plural(count, 'point')}${lack ? `; ${lack}` : ''}`;
  return (
    <span
      title={`${text}. Each stretch's minimum and maximum are drawn. Arrow exports hold every point.`}
    >
      {text}
    </span>
  );
}
