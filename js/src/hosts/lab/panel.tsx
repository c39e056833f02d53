import type { INotebookTracker } from '@jupyterlab/notebook';
import type { JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';

import { useVisible } from '../../charts/visibility';
import type { ListedSession } from '../../sources/parts';
import { poll } from '../../sources/polling';
import { ServerSource } from '../../sources/server';
import type { Cells, WantedFinding } from '../../views/host';
import { Empty, Loading } from '../../views/pieces';
import { Root } from '../../views/root';
import { SessionList } from '../../views/sessions';
import { type ActiveNotebook, followActiveNotebook } from './active';
import type { Connection } from './connection';

const LIST_PAUSE = 1000;

interface Listing {
  sessions: ListedSession[];
  /** The active notebook's session. */
  current: string | null;
  /** The active kernel records somewhere that the server does not serve. */
  unserved: boolean;
}

interface Props {
  connection: Connection;
  notebooks: INotebookTracker;
  /** The session that the user picked, or null to follow the active notebook. */
  chosen: string | null;
  onChoose: (path: string | null) => void;
  cells: Cells;
  /** A finding to show, and the path of its session. */
  wanted?: WantedFinding & { path: string };
}

export function Panel(props: Props): JSX.Element {
  const { connection, notebooks, chosen, onChoose, cells, wanted } = props;
  const element = useRef<HTMLDivElement>(null);
  const visible = useVisible(element);
  const [active, setActive] = useState<ActiveNotebook>();
  const [listing, setListing] = useState<Listing>();
  const [error, setError] = useState<string>();

  useEffect(() => followActiveNotebook(notebooks, setActive), [notebooks]);
  useEffect(() => {
    if (!visible || !active) return;
    return poll(async (signal) => {
      const started = performance.now();
      try {
        const response = await connection.ask('sessions', Object.entries({ ...active }), signal);
        setListing((await response.json()) as Listing);
        setError(undefined);
      } catch (reason) {
        if (!signal.aborted) setError((reason as Error).message);
      }
      // A long list is asked for less often, so that it takes a small share of the server.
      return Math.max(LIST_PAUSE, 10 * (performance.now() - started));
    });
  }, [connection, active, visible]);

  const newest = active?.notebook ? null : listing?.sessions.at(0)?.path;
  // A session that was picked may have been deleted since.
  const picked = listing?.sessions.some(({ path }) => path === chosen) ? chosen : null;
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

  return (
    <div class="dx-panel" ref={element}>
      <div class="dx-panel-layout">
        {listing && listing.sessions.length > 0 && (
          <SessionList
            sessions={listing.sessions}
            shown={shown}
            following={picked === null}
            onChoose={onChoose}
          />
        )}
        <div class="dx-panel-main">
          {source ? (
            <Root {...{ source, cells, wanted }} treemapAddress={connection.treemapAddress} />
          ) : (
            <Nothing listing={listing} error={error} active={active} />
          )}
        </div>
      </div>
    </div>
  );
}

function Nothing({
  listing,
  error,
  active,
}: {
  listing?: Listing;
  error?: string;
  active?: ActiveNotebook;
}): JSX.Element {
  if (error) {
    return (
      <p class="dx-notice" role="alert">
        {error}
      </p>
    );
  }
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
