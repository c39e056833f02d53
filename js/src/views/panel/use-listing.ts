import { useEffect, useMemo, useReducer, useState } from 'preact/hooks';

import { remember, remembered } from '../../charts/kept';
import type { SessionListing } from '../../generated/parts';
import { joinArguments } from '../../sources/comparison';
import type { Connection } from '../../sources/connection';
import { poll } from '../../sources/polling';
import { useChartSettings } from '../curves/settings';
import type { Deleted, SessionActions } from '../sessions/rows';

const PAUSE = 1000;
const PENDING_PAUSE = 100;
// Changes to many sessions come one after another, and need only one new list.
const SETTLE = 50;
// Beside a dashboard, a list in which only steps have moved on is painted again this seldom.
const PROGRESS_PAUSE = 5000;
const COLUMNS_KEY = 'dash-ext:columns';

export interface ActiveNotebook {
  notebook: string;
  kernel: string;
}

export interface Listing extends SessionListing {
  /** The session that was picked when this was asked for. It is listed if it exists. */
  chosen: string | null;
}

interface Wanted {
  /** Without one, nothing is asked. */
  active?: ActiveNotebook;
  chosen: string | null;
  table: boolean;
  columns: string[] | null;
}

interface Listed {
  listing?: Listing;
  /** The last listing that had a table. */
  tabled?: Listing;
  error?: string;
  actions: SessionActions;
  /** The deleted sessions that left files behind, the latest first, until they are dismissed. */
  deleted: Deleted[];
  dismissDeleted: () => void;
}

const withoutProgress = (listing: Listing): string =>
  JSON.stringify({
    ...listing,
    sessions: listing.sessions.map((one) => ({
      ...one,
      step: one.step === null,
      updated: 0,
      duration: 0,
      memory: 0,
    })),
  });

/** The server's sessions, kept current, and the ways to change them. */
export function useListing(connection: Connection, wanted: Wanted): Listed {
  const { active, chosen, table, columns } = wanted;
  const [{ joins }] = useChartSettings();
  const [state, setState] = useState<Pick<Listed, 'listing' | 'tabled' | 'error'>>({});
  const [deleted, setDeleted] = useState<Deleted[]>([]);
  const [changes, changed] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    if (!active) return;
    const form = { table: columns ? 'chosen' : 'default', column: columns ?? [] };
    const query = { ...active, chosen, ...(table && { ...form, ...joinArguments(joins) }) };
    let before: { text: string; gist: string; time: number } | undefined;
    return poll(async (signal) => {
      const started = performance.now();
      try {
        const text = await (await connection.ask('sessions', query, signal)).text();
        if (text !== before?.text) {
          const listing = { ...(JSON.parse(text) as Listing), chosen };
          const gist = table ? text : withoutProgress(listing);
          if (gist !== before?.gist || started - before.time >= PROGRESS_PAUSE) {
            before = { text, gist, time: started };
            setState(({ tabled }) => ({ listing, tabled: listing.table ? listing : tabled }));
          }
          if (listing.table?.pending) return PENDING_PAUSE;
        }
      } catch (reason) {
        before = undefined;
        if (!signal.aborted) setState((old) => ({ ...old, error: (reason as Error).message }));
      }
      // A long list is asked for less often, so that it takes a small share of the server.
      return Math.max(PAUSE, 10 * (performance.now() - started));
    });
  }, [connection, active, chosen, table, columns, joins, changes]);

  const actions = useMemo((): SessionActions => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const send = (route: string, body: object) => {
      clearTimeout(timer);
      return connection.post(route, body).finally(() => {
        timer = setTimeout(() => changed(undefined), SETTLE);
      });
    };
    return {
      annotate: (path, fields) => send('annotate', { ...fields, path }),
      remove: async ({ name, path }) => {
        const { kept } = (await send('delete', { path })) as Pick<Deleted, 'kept'>;
        if (kept.length > 0) setDeleted((earlier) => [{ name, path, kept }, ...earlier]);
      },
    };
  }, [connection]);
  return { ...state, actions, deleted, dismissDeleted: () => setDeleted([]) };
}

/** The table's columns. The browser remembers a choice that is `lasting`. */
export function useColumns(): [string[] | null, (to: string[] | null, lasting: boolean) => void] {
  const [columns, setColumns] = useState(() => {
    const kept = remembered(COLUMNS_KEY);
    return Array.isArray(kept) ? kept.map(String) : null;
  });
  function change(to: string[] | null, lasting: boolean): void {
    setColumns(to);
    if (lasting) remember(COLUMNS_KEY, to);
  }
  return [columns, change];
}
