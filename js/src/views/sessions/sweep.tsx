/** A sweep's settings against its results. Brushing either plot selects sessions in the table. */
import type { JSX } from 'preact';

import { useKept } from '../../charts/kept';
import type { PlotlyCode } from '../../charts/use-plotly';
import type { TablePart } from '../../generated/parts';
import { Menu } from '../controls';
import { Empty, Section } from '../pieces';
import { columnLabel, type Row, splitColumn } from './rows';
import { ParallelCoordinates, Scatter } from './sweep-plots';

interface Props {
  rows: Row[];
  table: TablePart;
  columns: string[];
  selected: ReadonlySet<string>;
  plotly: PlotlyCode;
  onSelect: (paths: string[]) => void;
  onColumns: (columns: string[]) => void;
}

const isSetting = (column: string) => splitColumn(column)[0] === 'config';

export function Sweep(props: Props): JSX.Element {
  const { rows, table, columns, selected, plotly, onSelect, onColumns } = props;
  const [kept, set] = useKept('sweep', { x: '', y: '' });
  const settings = table.config.map((name) => `config:${name}`);
  const results = table.metrics.flatMap((name) =>
    ['last', 'min', 'max'].map((s) => `${s}:${name}`),
  );
  const loaded = columns.filter((column) => table.columns.includes(column));
  const varies = (column: string) => new Set(rows.map(({ cells }) => cells.get(column))).size > 1;
  const telling = loaded.filter((column) => !isSetting(column) || varies(column));
  const x = columns.includes(kept.x) ? kept.x : (telling.find(isSetting) ?? loaded.at(0));
  const y = columns.includes(kept.y) ? kept.y : loaded.findLast((column) => !isSetting(column));
  if (!x || !y) {
    return (
      <Empty line={'dash_ext.start(config={"lr": lr})'}>
        The plots need a setting and a metric among the table’s columns. To record settings:
      </Empty>
    );
  }

  const menu = (axis: 'x' | 'y', label: string, value: string, options: string[]) => (
    <Menu
      label={label}
      value={value}
      onChange={(column) => {
        if (!columns.includes(column)) onColumns([...columns, column]);
        set({ [axis]: column });
      }}
    >
      {[...new Set([...options, value])].map((column) => (
        <option key={column} value={column}>
          {columnLabel(column)}
        </option>
      ))}
    </Menu>
  );
  const shared = { rows, selected, code: plotly, onSelect };
  return (
    <div class="dx-sweep">
      <Section title="Parallel coordinates" note="Drag along an axis to select; click it to clear">
        <ParallelCoordinates {...shared} columns={telling} colouredBy={y} />
      </Section>
      <Section title="Scatter" note="Drag a box to select">
        <div class="dx-controls">
          {menu('y', 'Metric', y, results)} against{' '}
          {menu('x', 'Setting', x, [...settings, ...results])}
        </div>
        <Scatter {...shared} x={x} y={y} />
      </Section>
    </div>
  );
}
