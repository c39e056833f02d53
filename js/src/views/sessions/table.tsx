import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';

import { useKept } from '../../charts/kept';
import type { PlotlyCode } from '../../charts/use-plotly';
import { useVisible } from '../../charts/visibility';
import { formatInteger, plural } from '../../format';
import type { ListedSession, TablePart } from '../../generated/parts';
import { JoinButton } from '../comparison/joins';
import { Check, Search } from '../controls';
import { including } from '../curves/settings';
import { Empty, Notice } from '../pieces';
import { Columns } from './columns';
import { AddTags, Delete, Edit, forEachRow } from './edits';
import { Grid } from './grid';
import { BUILT_IN, filtered, type Row, type SessionActions, sorted, toRows } from './rows';
import { Sweep } from './sweep';

// A screenful is drawn first, and more as the end of it comes into view.
const FIRST_ROWS = 40;
const MORE_ROWS = 100;

interface Props {
  sessions: ListedSession[];
  table: TablePart;
  /** Null while the server chooses them. */
  columns: string[] | null;
  /** `lasting` is false where the present columns are merely held still. */
  onColumns: (columns: string[] | null, lasting: boolean) => void;
  /** Told of the ticked rows that are listed, which are all that an action may touch. */
  onSelect: (paths: string[]) => void;
  onOpen: (path: string) => void;
  onCompare: () => void;
  actions: SessionActions;
  plotly: PlotlyCode;
}

type Open = { dialog: typeof Edit; rows: Row[] } | 'columns';

function More({ onReached }: { onReached: () => void }): JSX.Element {
  const element = useRef<HTMLParagraphElement>(null);
  const visible = useVisible(element);
  useEffect(() => {
    if (visible) onReached();
  }, [visible, onReached]);
  return (
    <p class="dx-muted" ref={element}>
      More sessions…
    </p>
  );
}

export function SessionTable(props: Props): JSX.Element {
  const { sessions, table, onColumns, onSelect, onOpen, actions } = props;
  const columns = props.columns ?? table.columns;
  const [{ filter, sort, withHidden, ticked, plots }, set] = useKept('table', {
    filter: '',
    sort: { column: 'started', descending: true },
    withHidden: false,
    plots: false,
    ticked: [] as string[],
  });
  const setTicked = (paths: string[]) => set({ ticked: paths });
  const [limit, setLimit] = useState(FIRST_ROWS);
  const [open, setOpen] = useState<Open>();
  const [error, setError] = useState<string>();

  const rows = useMemo(() => toRows(sessions, table), [sessions, table]);
  const [found, unknown] = useMemo(() => {
    const shown = rows.filter(({ hidden }) => withHidden || !hidden);
    return filtered(sorted(shown, sort), filter, columns);
  }, [rows, withHidden, sort, filter, columns]);
  const picked = new Set(ticked);
  const chosen = found.filter(({ path }) => picked.has(path));
  // A row that the filter takes away keeps its tick for when it is listed again.
  const unlisted = rows.filter(({ path }) => picked.has(path)).length - chosen.length;
  const listed = new Set(chosen.map(({ path }) => path));
  const selection = JSON.stringify(ticked.filter((path) => listed.has(path)));
  useLayoutEffect(() => onSelect(JSON.parse(selection) as string[]), [selection, onSelect]);
  const hidden = rows.filter((row) => row.hidden).length;
  const all = found.length > 0 && found.every(({ path }) => picked.has(path));
  const unhides = chosen.length > 0 && chosen.every((row) => row.hidden);

  /** A new session must not change the server's choice under a sort or a filter. */
  function holdColumns(): void {
    if (!props.columns && !table.pending) onColumns(columns, false);
  }

  function sortBy(column: string): void {
    if (!BUILT_IN.has(column)) holdColumns();
    set({ sort: { column, descending: column === sort.column && !sort.descending } });
  }

  function hide(): void {
    setError(undefined);
    forEachRow(chosen, ({ path }) => actions.annotate(path, { hidden: !unhides })).then(
      () => withHidden || setTicked(ticked.filter((path) => !listed.has(path))),
      (reason: Error) => setError(reason.message),
    );
  }

  const action = (label: string, onClick: () => void, fewest = 1) => (
    <button class="dx-button" disabled={chosen.length < fewest} onClick={onClick}>
      {label}
    </button>
  );
  const close = () => setOpen(undefined);
  return (
    <>
      <div class="dx-table-bar">
        <div class="dx-controls">
          <Search
            label="Filter: words, lr<0.01, tag=best"
            value={filter}
            onChange={(text) => {
              holdColumns();
              set({ filter: text });
            }}
          />
          <button class="dx-button" onClick={() => setOpen('columns')}>
            Columns
          </button>
          <JoinButton names={table.metrics} />
          <Check
            label="Plots"
            title="Settings against results, for a sweep"
            value={plots}
            onChange={(on) => {
              holdColumns();
              set({ plots: on });
            }}
          />
          {(hidden > 0 || withHidden) && (
            <Check
              label={`Show ${formatInteger(hidden)} hidden`}
              value={withHidden}
              onChange={(on) => set({ withHidden: on })}
            />
          )}
        </div>
        <div class="dx-controls" role="group" aria-label="Selection">
          <span class="dx-muted" role="status">
            {chosen.length > 0
              ? `${formatInteger(chosen.length)} selected`
              : plural(found.length, 'session')}
            {unlisted > 0 && `, leaving out ${formatInteger(unlisted)} ticked but not listed`}
            {table.pending > 0 && `, reading ${formatInteger(table.pending)}…`}
          </span>
          {action('Compare', props.onCompare, 2)}
          {action('Tag', () => setOpen({ dialog: AddTags, rows: chosen }))}
          {action(unhides ? 'Unhide' : 'Hide', hide)}
          {action('Delete', () => setOpen({ dialog: Delete, rows: chosen }))}
        </div>
        <Notice text={error} />
      </div>
      <div class="dx-table-scroll">
        {plots && found.length > 0 && (
          <Sweep
            {...{ table, columns }}
            rows={found}
            selected={picked}
            plotly={props.plotly}
            onSelect={setTicked}
            onColumns={(more) => onColumns(more, false)}
          />
        )}
        <Grid
          {...{ columns, sort, onOpen }}
          rows={found.slice(0, limit)}
          selected={picked}
          covered={all ? 'all' : chosen.length > 0 ? 'some' : 'none'}
          onSort={sortBy}
          onSelect={(path) => setTicked(including(ticked, path, !picked.has(path)))}
          onSelectAll={() => setTicked(all ? [] : found.map(({ path }) => path))}
          onEdit={(row) => setOpen({ dialog: Edit, rows: [row] })}
        />
        {found.length === 0 && (
          <Empty>
            {filter.trim() ? 'No session matches the filter.' : 'Every session is hidden.'}
            {unknown.length > 0 && ` To filter by “${unknown[0]}”, add it under Columns.`}
          </Empty>
        )}
        {found.length > limit && <More key={limit} onReached={() => setLimit(limit + MORE_ROWS)} />}
      </div>
      {open === 'columns' ? (
        <Columns {...{ table, columns }} onChange={(c) => onColumns(c, true)} onClose={close} />
      ) : (
        open && <open.dialog rows={open.rows} actions={actions} onClose={close} />
      )}
    </>
  );
}
