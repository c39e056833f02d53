import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';

import { formatInteger, formatNumber, plural } from '../../format';
import type { ShownColumn, ShownTable } from '../../generated/parts';
import { usePages } from '../controls';
import { sortedBy } from '../sessions/rows';

const PAGE = 100;

function Cell({ column, row }: { column: ShownColumn; row: number }): JSX.Element {
  const text = column.cells[row];
  const isRounded = column.is_numeric && text !== null && !/^-?\d+$/.test(text);
  return (
    <td
      data-numeric={column.is_numeric}
      data-empty={text === null}
      title={isRounded ? text : undefined}
    >
      {isRounded ? formatNumber(Number(text), 5) : (text ?? '–')}
    </td>
  );
}

export function LoggedTable({ table, name }: { table: ShownTable; name: string }): JSX.Element {
  const { columns } = table;
  const [sort, setSort] = useState<{ position: number; descending: boolean }>();
  const rows = useMemo(() => {
    const all = [...(columns.at(0)?.cells.keys() ?? [])];
    const cells = sort && columns.at(sort.position)?.cells;
    return cells ? sortedBy(all, (row) => cells[row], sort.descending) : all;
  }, [columns, sort]);
  const [limit, more] = usePages(PAGE, rows.length, 'row', (shown) => shown * 3);
  const direction = sort?.descending ? 'descending' : 'ascending';
  const sortBy = (position: number) =>
    setSort({ position, descending: position === sort?.position && !sort.descending });
  return (
    <>
      <div class="dx-media-table" tabIndex={0}>
        <table class="dx-table" aria-label={name}>
          <thead>
            <tr>
              {columns.map((column, n) => (
                <th
                  key={n}
                  scope="col"
                  data-numeric={column.is_numeric}
                  aria-sort={n === sort?.position ? direction : undefined}
                >
                  <button title={`Sort by ${column.name}`} onClick={() => sortBy(n)}>
                    {column.name}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.slice(0, limit).map((row) => (
              <tr key={row}>
                {columns.map((column, n) => (
                  <Cell key={n} column={column} row={row} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {more}
      </div>
      <small class="dx-muted">
        {rows.length < table.rows
          ? `Only the first ${formatInteger(rows.length)} of ${plural(table.rows, 'row')} are shown and sorted. Arrow exports hold all.`
          : plural(table.rows, 'row')}
      </small>
    </>
  );
}
