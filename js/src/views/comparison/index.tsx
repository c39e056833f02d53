import type { JSX } from 'preact';
import { useLayoutEffect, useMemo } from 'preact/hooks';

import { ChartLink, Cursor } from '../../charts/cursor';
import { useKept } from '../../charts/kept';
import { plural } from '../../format';
import type { ComparisonPart, Stroke } from '../../generated/parts';
import { Choice, contains, usePages } from '../controls';
import { including, useChartSettings } from '../curves/settings';
import { useHost } from '../host';
import { BY_STEP, MetricControls } from '../metrics/controls';
import { Empty, Loading, Notice } from '../pieces';
import { useParts, useSource } from '../use-parts';
import { ComparedChart } from './charts';
import { Differences } from './differences';
import { JoinButton } from './joins';
import { ComparedMediaList } from './media';
import { Swatch } from './swatch';

// More charts than this come at the press of a button.
const PAGE = 24;

// What a session lacks that is in no group.
const LACKS = {
  config: 'a config',
  tag: 'a tag',
};

type Grouping = keyof typeof LACKS | 'none';

const TABS: [string, string][] = [
  ['curves', 'Curves'],
  ['media', 'Media'],
  ['differences', 'Differences'],
];

const AT_FIRST = {
  ...BY_STEP,
  search: '',
  grouping: 'none' as Grouping,
  /** The labels of the lines that are switched off. */
  off: [] as string[],
};

function Curves({ comparison, scope }: { comparison: ComparisonPart; scope: string }): JSX.Element {
  const [drawing, set] = useKept(`curves ${scope}`, AT_FIRST);
  const { search, log, off } = drawing;
  const { join } = useSource();
  const { sessions, metrics, left_out } = comparison;
  const found = [...metrics.keys()].filter((n) =>
    [metrics[n], ...metrics[n].curves].some((one) => one && contains(one.name, search)),
  );
  const [limit, more] = usePages(PAGE, found.length, 'metric');
  if (metrics.length === 0) {
    return <Empty line={'dash_ext.log({"loss": loss})'}>None of these has a metric yet.</Empty>;
  }
  const grouping = drawing.grouping === 'none' ? undefined : drawing.grouping;
  const groups = grouping && comparison.groups[grouping];
  const names = metrics.map(({ name }) => name);
  const against = names.indexOf(drawing.against);
  const timed = metrics.some(({ curves }) =>
    curves.some((one) => one?.elapsed.some((t) => t >= 0)),
  );
  const x = { step: true, time: timed, metric: against >= 0 }[drawing.x] ? drawing.x : 'step';
  const entries: [Stroke, note: string, title: string][] =
    groups?.map((group) => [
      group,
      plural(group.members.length, 'run'),
      [group.label, ...group.members.map((n) => sessions[n].label)].join('\n'),
    ]) ?? sessions.map((one) => [one, one.state === 'finished' ? '' : one.state, one.label]);
  const ungrouped = sessions.filter((_, n) => groups?.every(({ members }) => !members.includes(n)));
  const toggle = (label: string) => set({ off: including(off, label, !off.includes(label)) });
  return (
    <>
      <MetricControls
        drawing={{ ...drawing, x }}
        onChange={set}
        {...{ search, names, timed }}
        onSearch={(search) => set({ search })}
        grouped={!!groups}
        grouping={
          <Choice<Grouping>
            label="Grouping"
            value={drawing.grouping}
            onChange={(next) => set({ grouping: next, off: [] })}
            options={[
              ['none', 'Each session'],
              ['config', 'Mean of seeds'],
              ['tag', 'Mean by tag'],
            ]}
          />
        }
      >
        {join && <JoinButton names={names} />}
      </MetricControls>
      <div class="dx-compared" role="group" aria-label="Lines">
        {entries.map(([stroke, note, title], n) => (
          <button
            key={n}
            title={title}
            aria-pressed={!off.includes(stroke.label)}
            onClick={() => toggle(stroke.label)}
          >
            <Swatch stroke={stroke} />
            <span class="dx-name">{stroke.short}</span>
            {note && <small class="dx-muted">{note}</small>}
          </button>
        ))}
        {grouping && entries.length > 0 && ungrouped.length > 0 && (
          <span class="dx-muted" title={ungrouped.map(({ label }) => label).join('\n')}>
            {plural(ungrouped.length, 'session')} without {LACKS[grouping]} left out
          </span>
        )}
      </div>
      {entries.length === 0 && grouping === 'config' && (
        <Empty line={'dash_ext.start(config={"lr": lr, "seed": seed})'}>
          None of these recorded a config, so nothing says which are seeds of one. Tag them and
          choose Mean by tag, or record one:
        </Empty>
      )}
      {entries.length === 0 && grouping === 'tag' && (
        <Empty>None of these has a tag. Add some in the panel’s table of sessions.</Empty>
      )}
      {entries.length > 0 && entries.every(([{ label }]) => off.includes(label)) && (
        <Empty>Every line is switched off. Press a name above to show it.</Empty>
      )}
      {found.length === 0 && <Empty>No metric’s name contains “{search}”.</Empty>}
      <div class="dx-grid">
        {found.slice(0, limit).map((metric) => (
          <ComparedChart
            key={metrics[metric].name}
            {...{ comparison, metric, against, x, grouping, off, log }}
          />
        ))}
      </div>
      {more}
      {left_out > 0 && (
        <p class="dx-muted">Compare fewer sessions to see {plural(left_out, 'more metric')}.</p>
      )}
    </>
  );
}

export function Compare(): JSX.Element {
  const { comparison } = useParts('comparison');
  const { error, join } = useSource();
  const [{ joins }] = useChartSettings();
  useLayoutEffect(() => join?.(joins), [join, joins]);
  const scope =
    comparison?.sessions
      .map(({ id }) => id)
      .sort()
      .join() ?? '';
  const [kept, set] = useKept(`comparison ${scope}`, { tab: 'curves' });
  const hasMedia = Boolean(comparison?.media.length);
  const options = TABS.filter(([name]) => name !== 'media' || hasMedia);
  const { tab: chosen, onTab } = useHost().tabs ?? {
    ...kept,
    onTab: (tab: string) => set({ tab }),
  };
  const tab = options.some(([name]) => name === chosen) ? chosen : 'curves';
  const link = useMemo(() => ({ cursor: new Cursor(), scope }), [scope]);
  return (
    <>
      {[error, ...(comparison?.warnings ?? [])].filter(Boolean).map((notice) => (
        <Notice key={notice} text={notice} />
      ))}
      {!comparison && !error && <Loading />}
      {comparison && (
        <>
          <div class="dx-header">
            <b class="dx-name">{plural(comparison.sessions.length, 'session')}</b>
            <Choice label="Compare" value={tab} onChange={onTab} options={options} />
          </div>
          {/* Hidden rather than removed, so that its zoom and grouping stay. */}
          <div class="dx-stack" hidden={tab !== 'curves'}>
            <ChartLink.Provider value={link}>
              <Curves comparison={comparison} scope={scope} />
            </ChartLink.Provider>
          </div>
          {tab === 'media' && <ComparedMediaList comparison={comparison} />}
          {tab === 'differences' && <Differences comparison={comparison} />}
        </>
      )}
    </>
  );
}
