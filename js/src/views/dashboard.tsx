import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';

import { sessionColour } from '../charts/colours';
import { formatDate, formatDuration } from '../format';
import type { SummaryPart } from '../generated/parts';
import { LinkedCharts } from './curves/timeline';
import { Environment } from './environment';
import { Findings, type Target } from './findings';
import { useHost } from './host';
import { Layers } from './layers';
import { type LayerFocus, LayerLink } from './layers/focus';
import { Media } from './media';
import { Memory } from './memory';
import { Metrics } from './metrics';
import { Models } from './models';
import { Loading, Notice, Status } from './pieces';
import { Hardware } from './resources/hardware';
import { Label, Tags } from './sessions/tags';
import { Overview } from './summary';
import { Tensors } from './tensors';
import { useParts, useSource } from './use-parts';
import { useReveal } from './use-reveal';
import { Workers } from './workers';

const TABS = {
  Overview,
  Workers,
  Metrics,
  Media,
  Layers,
  Memory,
  Model: Models,
  Tensors,
  Hardware,
  Environment,
};
type Tab = keyof typeof TABS;
const TAB_NAMES = Object.keys(TABS) as Tab[];

function Download({ download }: { download: () => Promise<void> }): JSX.Element {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  function press(): void {
    setBusy(true);
    setError(undefined);
    download()
      .catch((reason: Error) => setError(reason.message))
      .finally(() => setBusy(false));
  }
  return (
    <>
      <button
        class="dx-button"
        disabled={busy}
        onClick={press}
        title="Save the whole session as one Arrow file"
      >
        {busy ? 'Exporting…' : 'Download'}
      </button>
      <Notice text={error && `The download failed: ${error}`} />
    </>
  );
}

function Header({ summary }: { summary: SummaryPart }): JSX.Element {
  const { download, ofEarlierKernel } = useSource();
  const { session_id, name, state, created, duration } = summary;
  return (
    <div class="dx-header">
      <i class="dx-dot" style={{ background: sessionColour(session_id) }} />
      <b class="dx-name" title={`${name}\n${session_id}`}>
        {name}
      </b>
      <Label label={summary.label} />
      <Status
        status={summary.exported && state === 'training' ? 'exported while training' : state}
      />
      {Boolean(duration) && (
        <span
          class="dx-muted"
          title={`Time spent training${created === null ? '' : `, since ${formatDate(created)}`}`}
        >
          {formatDuration(duration ?? 0)}
        </span>
      )}
      <Tags tags={summary.tags} />
      {download && <Download download={download} />}
      {ofEarlierKernel && (
        <p class="dx-muted dx-session-note" role="note">
          This output is from an earlier kernel. Run its cell again to follow the current one.
        </p>
      )}
      {summary.note && <p class="dx-muted dx-session-note">{summary.note}</p>}
    </div>
  );
}

interface TabsProps {
  names: Tab[];
  tab: Tab;
  onChange: (tab: Tab) => void;
}

function Tabs({ names, tab, onChange }: TabsProps): JSX.Element {
  function move(event: KeyboardEvent): void {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
    if (step === undefined) return;
    const next = (names.indexOf(tab) + step) % names.length;
    onChange(names[next]);
    ((event.currentTarget as HTMLElement).children[next] as HTMLElement).focus();
    event.preventDefault();
  }
  return (
    <div class="dx-tabs" role="tablist" onKeyDown={move}>
      {names.map((name) => (
        <button
          key={name}
          role="tab"
          aria-selected={name === tab}
          tabIndex={name === tab ? 0 : -1}
          onClick={() => onChange(name)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}

export function Dashboard(): JSX.Element {
  const { summary } = useParts('summary');
  const { error } = useSource();
  const { tabs } = useHost();
  const [own, setOwn] = useState<string>('Overview');
  const { tab: chosen, onTab: setTab } = tabs ?? { tab: own, onTab: setOwn };
  const names = TAB_NAMES.filter((name) => name !== 'Workers' || (summary?.workers ?? 0) > 1);
  const tab = names.find((name) => name === chosen) ?? 'Overview';
  const [focus, setFocus] = useState<LayerFocus & { session?: string }>({});
  const [followed, setFollowed] = useState<Target & { session?: string }>();
  const session = summary?.session_id;
  const target = followed?.session === session ? followed : undefined;
  const content = useRef<HTMLDivElement>(null);
  useReveal(content, target);
  const link = {
    focus: focus.session === session ? focus : {},
    open(next: LayerFocus) {
      setFocus({ ...next, session });
      choose('Layers');
    },
  };

  function choose(next: Tab, to?: Target): void {
    setTab(next);
    setFollowed(to && { ...to, session });
  }

  const View = TABS[tab] as (props: { wanted?: Target }) => JSX.Element;
  const notices = [error, summary?.exception, ...(summary?.warnings ?? [])].filter(Boolean);
  return (
    <LayerLink.Provider value={link}>
      {summary && <Header summary={summary} />}
      {summary && <Findings key={session} summary={summary} onFollow={choose} />}
      {notices.map((notice) => (
        <Notice key={notice} text={notice} />
      ))}
      {summary && <Tabs names={names} tab={tab} onChange={choose} />}
      <div class="dx-stack" role="tabpanel" aria-label={tab} ref={content}>
        {summary ? (
          <LinkedCharts key={session} summary={summary}>
            <View wanted={target} />
          </LinkedCharts>
        ) : (
          !error && <Loading />
        )}
      </div>
    </LayerLink.Provider>
  );
}
