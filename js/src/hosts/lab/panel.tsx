import type { INotebookTracker } from '@jupyterlab/notebook';
import type { JSX } from 'preact';
import { useCallback, useEffect, useMemo, useRef, useState } from 'preact/hooks';

import { useKept } from '../../charts/kept';
import { useVisible } from '../../charts/visibility';
import { ComparisonSource } from '../../sources/comparison';
import { ServerSource } from '../../sources/server';
import { Choice } from '../../views/controls';
import type { Cells, WantedFinding } from '../../views/host';
import { Empty, Loading, Notice } from '../../views/pieces';
import { Root } from '../../views/root';
import { Kept } from '../../views/sessions/kept';
import { SessionList } from '../../views/sessions/list';
import { SessionTable } from '../../views/sessions/table';
import { type ActiveNotebook, followActiveNotebook } from './active';
import type { Connection } from './connection';
import { type Listing, useColumns, useListing } from './use-listing';

export type PanelView = 'dashboard' | 'table' | 'compare';

interface Props {
  connection: Connection;
  notebooks: INotebookTracker;
  /** The session that the user picked, or null to follow the active notebook. */
  chosen: string | null;
  onChoose: (path: string | null) => void;
  view: PanelView;
  onView: (view: PanelView) => void;
  cells: Cells;
  /** A finding to show, and the path of its session. */
  wanted?: WantedFinding & { path: string };
}

export function Panel(props: Props): JSX.Element {
  const { connection, notebooks, chosen, onChoose, view, onView, cells, wanted } = props;
  const element = useRef<HTMLDivElement>(null);
  const visible = useVisible(element);
  const [active, setActive] = useState<ActiveNotebook>();
  const [columns, setColumns] = useColumns();
  const [{ selection }, setKept] = useKept('panel', { selection: [] as string[] });
  const setSelection = useCallback((paths: string[]) => setKept({ selection: paths }), [setKept]);
  useEffect(() => followActiveNotebook(notebooks, setActive), [notebooks]);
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
  const selected = listing ? selection.filter((path) => existing.has(path)) : selection;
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
    () => source && <Root {...{ source, cells, wanted, plotly }} />,
    [source, cells, wanted, plotly],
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
              onChoose={onChoose}
            />
          )}
          <div class="dx-panel-main">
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
          view === 'table' && !error && <Nothing listing={tabled} />
        )}
      </div>
      {view === 'compare' && (
        <div class="dx-panel-main">
          {selected.length > 1 ? (
            <Root source={comparison} view="compare" plotly={plotly} />
          ) : (
            <Empty line="%dash compare A B">
              Select two or more under All sessions, or in a cell:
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
