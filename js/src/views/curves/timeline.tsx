import type { ComponentChildren, JSX } from 'preact';
import { useMemo } from 'preact/hooks';

import { ChartLink, cursorOf, type Mark } from '../../charts/cursor';
import { formatBytes } from '../../format';
import type { Finding, SummaryPart, TimelinePart } from '../../generated/parts';
import { useParts } from '../use-parts';

function marksOf(timeline: TimelinePart | undefined, findings: Finding[], start: number): Mark[] {
  const { marks = [], checkpoints = [], alerts = [] } = timeline ?? {};
  const at = (step: number | null, time: number) => ({
    step: step ?? NaN,
    time: time ? (time - start) / 1e6 : NaN,
  });
  const saved = checkpoints.map(({ step, time, path, bytes }): Mark => {
    const text = `saved ${path.split(/[\\/]/).slice(-2).join('/')} (${formatBytes(bytes)})`;
    return { ...at(step, time), kind: 'checkpoint', tag: '', text };
  });
  const said = alerts.map(({ step, time, text }): Mark => ({
    ...at(step, time),
    kind: 'alert',
    tag: 'alert',
    text,
  }));
  const happened = marks.map(({ kind, step, time, cell }): Mark => {
    const moment = at(step, time);
    if (kind === 'resume') return { ...moment, kind, tag: 'resumed', text: 'resumed here' };
    const [name, began] = [`[${cell ?? '?'}]`, kind === 'cell_start'];
    return {
      ...moment,
      kind: 'cell',
      tag: began ? name : '',
      text: `cell ${name} ${began ? 'began' : 'ended'}`,
    };
  });
  const found = findings.flatMap(({ step, verdict }): Mark[] =>
    step === null
      ? []
      : [{ kind: 'finding', step, time: NaN, tag: '', text: verdict.replaceAll('`', '') }],
  );
  return [...saved, ...happened, ...said, ...found];
}

/** The charts inside share the session's cursor, and mark what has happened in it. */
export function LinkedCharts({
  summary,
  children,
}: {
  summary: SummaryPart;
  children: ComponentChildren;
}): JSX.Element {
  const { timeline, findings } = useParts('timeline', 'findings');
  const { session_id: id, created } = summary;
  const link = useMemo(() => {
    const start = created ?? timeline?.time[0] ?? 0;
    return {
      cursor: cursorOf(id),
      scope: id,
      clock: timeline && {
        step: timeline.step,
        time: timeline.time.map((time) => (time - start) / 1e6),
      },
      marks: marksOf(timeline, findings?.findings ?? [], start),
    };
  }, [id, created, timeline, findings]);
  return <ChartLink.Provider value={link}>{children}</ChartLink.Provider>;
}
