/** The table of sessions as data: its columns, and how rows are sorted and filtered. */

import type { ListedSession, TablePart } from '../../generated/parts';

export interface Row extends ListedSession {
  /** By column: the built-in ones, and those such as `config:lr` and `min:loss`. */
  cells: Map<string, string | null>;
  /** By column, what the session calls a metric, if not what the column does. */
  names?: Record<string, string>;
}

export interface Sort {
  column: string;
  descending: boolean;
}

export type Changes = Partial<
  Pick<ListedSession, 'name' | 'note' | 'hidden'> & { add_tags: string[]; remove_tags: string[] }
>;

/** Each rejects with the server's own words. */
export interface SessionActions {
  annotate: (path: string, changes: Changes) => Promise<unknown>;
  remove: (session: Pick<ListedSession, 'name' | 'path'>) => Promise<void>;
}

export interface Deleted extends Pick<ListedSession, 'name' | 'path'> {
  /** The user's own files and folders, which stay in the session's folder. */
  kept: string[];
}

export const BUILT_IN = new Map([
  ['name', 'Name'],
  ['status', 'Status'],
  ['started', 'Started'],
  ['duration', 'Duration'],
  ['step', 'Step'],
]);

export function splitColumn(column: string): [kind: string, name: string] {
  const colon = column.indexOf(':');
  return [column.slice(0, colon), column.slice(colon + 1)];
}

export function columnLabel(column: string): string {
  const [kind, name] = splitColumn(column);
  return BUILT_IN.get(column) ?? (kind === 'config' ? name : `${kind} ${name}`);
}

export function toRows(sessions: ListedSession[], table: TablePart): Row[] {
  return sessions.map((session, n) => {
    const { name, state: status, created, duration, step } = session;
    const own = Object.entries({ name, status, started: created, duration, step });
    const cells = new Map(own.map(([key, value]) => [key, value === null ? null : String(value)]));
    table.columns.forEach((column, i) => cells.set(column, table.values[n][i]));
    return { ...session, cells, names: table.names[n] };
  });
}

const NUMBER = /^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|Infinity)$/i;
const collator = new Intl.Collator('en', { numeric: true });

/** Integers become BigInts, which JavaScript compares exactly, even with a float. */
export function parsed(text: string): bigint | number | string {
  if (/^-?\d+$/.test(text)) return BigInt(text);
  return NUMBER.test(text) && !Number.isNaN(Number(text)) ? Number(text) : text;
}

/** Numbers come before text. */
export function order(a: bigint | number | string, b: bigint | number | string): number {
  if (typeof a === 'string') return typeof b === 'string' ? collator.compare(a, b) : 1;
  if (typeof b === 'string') return -1;
  return Number(a > b) - Number(a < b);
}

/** Empty cells and NaN come last, whichever way the others go. */
export function sortedBy<One>(
  rows: One[],
  cell: (row: One) => string | null | undefined,
  descending: boolean,
): One[] {
  const keyed = rows.map((row) => {
    const text = cell(row);
    return { row, key: text == null || text === 'NaN' ? null : parsed(text) };
  });
  keyed.sort(({ key: a }, { key: b }) =>
    a === null || b === null
      ? Number(a === null) - Number(b === null)
      : order(a, b) * (descending ? -1 : 1),
  );
  return keyed.map(({ row }) => row);
}

export const sorted = (rows: Row[], { column, descending }: Sort): Row[] =>
  sortedBy(rows, (row) => row.cells.get(column), descending);

// Between quotes, spaces and operators are text.
const QUOTED_OR_OPERATOR = /("[^"]*"?)|\s*(<=|>=|!=|=|<|>)\s*/g;
const CONDITION = /^((?:"[^"]*"|[^"])+?)(<=|>=|!=|=|<|>)(.*)$/s;
const unquoted = (text = ''): string => text.replaceAll('"', '');
const HOLDS: Record<string, (sign: number) => boolean> = {
  '<': (sign) => sign < 0,
  '<=': (sign) => sign <= 0,
  '>': (sign) => sign > 0,
  '>=': (sign) => sign >= 0,
};

function satisfies(text: string | null | undefined, operator: string, wanted: string): boolean {
  if (text == null) return operator === '!=';
  const [a, b] = [parsed(text), parsed(wanted)];
  const numbers = typeof a !== 'string' && typeof b !== 'string';
  if (operator in HOLDS) return numbers && HOLDS[operator](order(a, b));
  const equal = numbers ? order(a, b) === 0 : text.toLowerCase() === wanted.toLowerCase();
  return equal === (operator === '=');
}

/** `lr` and `loss` name a column that is shown; `min:loss` picks one of several. */
function findColumn(name: string, columns: string[], rows: Row[]): string | undefined {
  return (
    columns.find((column) => column === name) ??
    columns.find((column) => splitColumn(column)[1] === name) ??
    [...BUILT_IN.keys()].find((column) => column === name.toLowerCase()) ??
    columns.find((column) => rows.some(({ names }) => names?.[column] === name))
  );
}

/** The rows that match every word, and the names in conditions that are no column's. */
export function filtered(rows: Row[], filter: string, columns: string[]): [Row[], string[]] {
  const unknown: string[] = [];
  const words = filter.replace(QUOTED_OR_OPERATOR, '$1$2').match(/("[^"]*"?|[^\s"])+/g) ?? [];
  const tests = words.map((quoted) => {
    const [, left, operator, right] = CONDITION.exec(quoted) ?? [];
    const [word, name, wanted] = [quoted, left, right].map((text) => unquoted(text));
    const column = name && findColumn(name, columns, rows);
    // A condition that is still being typed rules nothing out.
    if ((column || name === 'tag') && !wanted) return () => true;
    if (column) return (row: Row) => satisfies(row.cells.get(column), operator, wanted);
    if (name === 'tag' && !(operator in HOLDS)) {
      return (row: Row) => row.tags.includes(wanted) === (operator === '=');
    }
    if (name) unknown.push(name);
    const settings = columns.filter((one) => splitColumn(one)[0] === 'config');
    return (row: Row) =>
      [row.name, row.label, row.state, row.session_id, row.note, ...row.tags]
        .concat(settings.map((one) => row.cells.get(one) ?? ''))
        .some((text) => text.toLowerCase().includes(word.toLowerCase()));
  });
  return [rows.filter((row) => tests.every((test) => test(row))), unknown];
}
