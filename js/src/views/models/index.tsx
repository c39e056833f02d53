import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';

import { PALETTE } from '../../charts/colours';
import { Treemap } from '../../charts/treemap';
import { formatCount, formatInteger, formatNumber, plural } from '../../format';
import type { Parameter, ShownModel, TreeOptions } from '../../generated/parts';
import { Chips, Choice } from '../controls';
import { useHost } from '../host';
import { Bytes, Count, Empty, Facts, Loading, Section, ShareBar, Tile } from '../pieces';
import { PreviewCard } from '../tensors/preview';
import { useParts } from '../use-parts';
import { DEFAULT_OPTIONS, MoreOptions, Patterns } from './options';
import { buildTree } from './scopes';
import { treemapTiles } from './tiles';
import { Tree } from './tree';

const ROLES = ['weights', 'gradients', 'optimizer', 'buffers'];

function Weight({ model, tensor }: { model: string; tensor: Parameter }): JSX.Element {
  const { weights, summary } = useParts('weights');
  const name = tensor.tied_to ?? tensor.name;
  const found = weights?.weights.find((one) => one.model === model && one.name === name);
  if (!weights && summary) return <Loading />;
  if (!found) {
    return (
      <Empty line={`%dash tensor model.state_dict()[${JSON.stringify(name)}]`}>
        {tensor.reason ?? 'No preview of this tensor was recorded'}. To look at it now:
      </Empty>
    );
  }
  const { step } = found.preview;
  return (
    <>
      <p class="dx-muted">
        {step === null ? 'Before the first step' : `At step ${formatInteger(step)}`}
      </p>
      <PreviewCard preview={found.preview} />
    </>
  );
}

function Footprints({ model }: { model: ShownModel }): JSX.Element {
  const devices = [...new Set(model.memory.map((one) => one.device))];
  return (
    <>
      {devices.map((device) => (
        <Section key={device} title={`Memory on ${device}`} note="measured from the tensors">
          <ShareBar
            shares={model.memory
              .filter((one) => one.device === device)
              .map(({ role, dtype, bytes }) => ({
                label: `${role} (${dtype})`,
                size: bytes,
                colour: PALETTE[ROLES.indexOf(role)],
              }))}
          />
        </Section>
      ))}
    </>
  );
}

function frozenShare(frozen: number, total: number): string {
  if (frozen === 0) return 'none frozen';
  // As many digits as it takes for nearly all not to read as all.
  let digits = 3;
  while (frozen < total && formatNumber((100 * frozen) / total, digits) === '100') digits += 1;
  return `${formatNumber((100 * frozen) / total, digits)}% frozen (${formatInteger(frozen)})`;
}

function Totals({ model }: { model: ShownModel }): JSX.Element {
  const { num_params: total, num_trainable: trainable, num_local: local } = model;
  return (
    <div class="dx-tiles">
      <Tile
        label={model.partial ? 'Parameters (partial)' : 'Parameters'}
        note={formatInteger(total)}
      >
        <Count value={total} />
      </Tile>
      <Tile label="Trainable" note={frozenShare(total - trainable, total)}>
        <Count value={trainable} />
      </Tile>
      <Tile label="Stored" note={local === total ? '' : `${formatCount(local)} parameters here`}>
        <Bytes value={model.bytes} />
      </Tile>
      <Tile label="Layers" note={model.name}>
        {formatInteger(model.num_layers)}
      </Tile>
    </div>
  );
}

function ModelView({ model, initial }: { model: ShownModel; initial: TreeOptions }): JSX.Element {
  const { plotly } = useHost();
  const [options, setOptions] = useState(initial);
  const [form, setForm] = useState('tree');
  const [more, setMore] = useState(false);
  const root = useMemo(
    () =>
      form === 'buffers'
        ? buildTree(
            [],
            model.buffers.map((one) => ({ ...one, trainable: true })),
          )
        : buildTree(model.layers, model.parameters),
    [model, form],
  );
  const tiles = useMemo(
    () => (form === 'treemap' ? treemapTiles(root, model.name, options) : []),
    [root, model.name, options, form],
  );
  const forms: [string, string][] = [
    ['tree', 'Tree'],
    ['treemap', 'Treemap'],
  ];
  if (model.buffers.length) forms.push(['buffers', 'Buffers']);
  if (model.config.length) forms.push(['config', 'Config']);
  return (
    <>
      <Totals model={model} />
      <div class="dx-controls">
        <Patterns label="Find a layer" field="show" options={options} onChange={setOptions} />
        <Choice label="Form" value={form} onChange={setForm} options={forms} />
        <button class="dx-link" aria-expanded={more} onClick={() => setMore(!more)}>
          Options
        </button>
      </div>
      {more && <MoreOptions options={options} onChange={setOptions} />}
      {form === 'buffers' && (
        <p class="dx-muted">
          {plural(model.num_buffer_values, 'value')}, counted apart from the parameters.
        </p>
      )}
      {(form === 'tree' || form === 'buffers') && (
        <Tree
          key={form}
          root={root}
          options={options}
          detail={(tensor) => <Weight model={model.name} tensor={tensor} />}
        />
      )}
      {form === 'treemap' &&
        (root.count ? (
          <Treemap tiles={tiles} plotly={plotly} />
        ) : (
          <Empty>No parameter has a size yet.</Empty>
        ))}
      {form === 'config' && (
        <div class="dx-scroll" tabIndex={0}>
          <Facts facts={model.config} />
        </div>
      )}
      <Footprints model={model} />
    </>
  );
}

export function Models(): JSX.Element {
  const { models: part } = useParts('models');
  const [chosen, setChosen] = useState<string>();
  if (!part) return <Loading />;
  const { models } = part;
  if (models.length === 0) {
    return (
      <Empty line="dash_ext.watch(model)">
        No model yet. A PyTorch model is found by itself once it trains. To see it sooner, or for
        another framework:
      </Empty>
    );
  }
  const model = models.find((one) => one.name === chosen) ?? models[0];
  const names = models.map(({ name }) => name);
  return (
    <>
      {models.length > 1 && (
        <Chips label="Models" value={model.name} names={names} onChange={setChosen} />
      )}
      <ModelView key={model.name} model={model} initial={part.options ?? DEFAULT_OPTIONS} />
    </>
  );
}
