/** All sessions, one's dashboard, and comparisons: JupyterLab's panel, and the served page. */
import type { JSX } from 'preact';
import { useCallback, useEffect, useMemo, useRef, useState } from 'preact/hooks';

import { useKept } from '../../charts/kept';
import { useVisible } from '../../charts/visibility';
import { ComparisonSource } from '../../sources/comparison';
import type { Connection } from '../../sources/connection';
import { ServerSource } from '../../sources/server';
import { Choice } from '../controls';
import type { Cells, Hosting, WantedFinding } from '../host';
import { Empty, Loading, Notice } from '../pieces';
import { Root } from '../root';
import { Kept } from '../sessions/kept';
import { SessionList } from '../sessions/list';
import { SessionTable } from '../sessions/table';
import { type ActiveNotebook, type Listing, useColumns, useListing } from './use-listing';

export type PanelView = 'dashboard' | 'table' | 'compare';

const NO_NOTEBOOK: ActiveNotebook = { notebook: '', kernel: '' };

interface Props {
  connection: Connection;
  /** Calls `listener` now and at each change, until the returned function is called. */
  followNotebook?: (listener: (active: ActiveNotebook) => void) => () => void;
  /** The session that the user picked, or null to follow the active notebook or the newest. */
  chosen: string | null;
  onChoose: (path: string | null) => void;
  view: PanelView;
  /** `selected` are the sessions that are ticked. */
  onView: (view: PanelView, selected: string[]) => void;
  /** Where the host keeps these in its address. */
  compared?: string[];
  tabs?: Hosting['tabs'];
  cells?: Cells;
  /** A finding to show, and the path of its session. */
  wanted?: WantedFinding & { path: string };
}

export function Panel(props: Props): JSX.Element {
  const { connection, followNotebook, chosen, onChoose, view, cells, wanted, tabs } = props;
  const element = useRef<HTMLDivElement>(null);
  const visible = useVisible(element);
  const [active, setActive] = useState(followNotebook ? undefined : NO_NOTEBOOK);
  const [columns, setColumns] = useColumns();
  const [{ selection }, setKept] = useKept('panel', { selection: [] as string[] });
  const setSelection = useCallback((paths: string[]) => setKept({ selection: paths }), [setKept]);
  useEffect(() => followNotebook?.(setActive), [followNotebook]);
  const { listing, tabled, error, actions, deleted, dismissDeleted } = useListing(connection, {
    active: visible && view !== 'compare' ? active : undefined,
    chosen,
    table: view === 'table',
    columns,
  });

  const listed = listing?.sessions.filter(({ hidden }) => !hidden) ?? [];
  const newest = active?.notebook ? null : listed.at(0)?.path;
  // A session that was picked shows without waiting for a list, which may tell that it is gone.
  const gone = listing?.chosen === chosen && !listing.sessions.some(({ path }) => path === chosen);
  const picked = gone ? null : chosen;
  const shown = picked ?? listing?.current ?? newest ?? null;
  // A finding in the notebook's own session must not stop the panel from following the notebook.
  const settled = useRef<WantedFinding | undefined>(undefined);
  useEffect(() => {
    if (!wanted || !listing || settled.current === wanted) return;
    settled.current = wanted;
    if (wanted.path === listing.current) onChoose(null);
  }, [wanted, listing, onChoose]);
  const source = useMemo(
    () => (shown === null ? null : new ServerSource(connection.ask, { path: shown })),
    [connection, shown],
  );
  // After a reload the comparison shows without a list.
  const existing = new Set(listing?.sessions.map(({ path }) => path));
  const ticked = listing ? selection.filter((path) => existing.has(path)) : selection;
  const selected = props.compared ?? ticked;
  const onView = (next: PanelView) => props.onView(next, selected);
  const compared = JSON.stringify(selected);
  const comparison = useMemo(
    () => new ComparisonSource(connection.ask, JSON.parse(compared) as string[]),
    [connection, compared],
  );

  /** The button that was pressed is about to be hidden, and the keyboard has to stay in the panel. */
  function leaveTable(go: () => void): void {
    go();
    element.current?.querySelector<HTMLElement>('.dx-panel-views [aria-pressed=true]')?.focus();
  }

  const { plotly } = connection;
  // A running session changes the list every second, which is no reason to render the dashboard.
  const dashboard = useMemo(
    () => source && <Root {...{ source, cells, wanted, plotly, tabs }} />,
    [source, cells, wanted, plotly, tabs],
  );
  // The table stays in the page while another view shows, and so keeps its sort, filter and scroll.
  return (
    <div class="dx-panel" ref={element}>
      <div class="dx-panel-views">
        <Choice<PanelView>
          label="View"
          value={view}
          onChange={onView}
          options={[
            ['dashboard', 'Dashboard'],
            ['table', 'All sessions'],
            ['compare', 'Comparison'],
          ]}
        />
      </div>
      {view === 'dashboard' && (
        <div class="dx-panel-layout">
          {listed.length > 0 && (
            <SessionList
              sessions={listed}
              shown={shown}
              following={picked === null}
              follows={followNotebook ? 'notebook' : 'newest'}
              onChoose={onChoose}
            />
          )}
          <div class="dx-panel-main">
            {gone && chosen && !followNotebook && (
              <Notice text={`There is no session at ${chosen}.`} />
            )}
            {dashboard ?? <Nothing listing={listing} error={error} active={active} />}
          </div>
        </div>
      )}
      <div class="dx-table-view" hidden={view !== 'table'} data-lm-suppress-shortcuts>
        {view === 'table' && <Notice text={error} />}
        {deleted.length > 0 && <Kept deleted={deleted} onDismiss={dismissDeleted} />}
        {tabled?.table && tabled.sessions.length > 0 ? (
          <SessionTable
            {...{ columns, actions, plotly }}
            sessions={tabled.sessions}
            table={tabled.table}
            onColumns={setColumns}
            onSelect={setSelection}
            onOpen={(path) => leaveTable(() => onChoose(path))}
            onCompare={() => leaveTable(() => onView('compare'))}
          />
        ) : (
          view === 'table' &&
          !error && (
            <Nothing listing={tabled} active={active === NO_NOTEBOOK ? active : undefined} />
          )
        )}
      </div>
      {view === 'compare' && (
        <div class="dx-panel-main">
          {selected.length > 1 ? (
            <Root source={comparison} view="compare" {...{ plotly, tabs }} />
          ) : (
            <Empty line={`${followNotebook ? '%dash' : 'dash-ext'} compare A B`}>
              Select two or more under All sessions, or in a {followNotebook ? 'cell' : 'terminal'}:
            </Empty>
          )}
        </div>
      )}
    </div>
  );
}

type NothingProps = { listing?: Listing; error?: string; active?: ActiveNotebook };

function Nothing({ listing, error, active }: NothingProps): JSX.Element {
  if (error) return <Notice text={error} />;
  if (!listing) return <Loading />;
  if (active === NO_NOTEBOOK) {
    return (
      <Empty line="dash-ext run train.py">There are no sessions yet. To record a script:</Empty>
    );
  }
  if (listing.unserved) {
    return (
      <Empty line="%dash">
        This notebook records outside the folders that the server serves. In a cell, this shows it:
      </Empty>
    );
  }
  return (
    <Empty line="%load_ext dash_ext">
      {active?.notebook
        ? `${active.notebook} has no session. To start recording:`
        : 'There are no sessions. To start one, run this in a notebook:'}
    </Empty>
  );
}
