import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

import { formatInteger, plural } from '../format';
import type { Preview, RecordedTensor } from '../sources/parts';
import { Empty, Loading } from './pieces';
import { ChangeCard, PreviewCard } from './preview';
import { useParts } from './use-parts';

interface SliderProps {
  label: string;
  previews: Preview[];
  chosen: Preview;
  onChange: (position: number) => void;
}

function StepSlider({ label, previews, chosen, onChange }: SliderProps): JSX.Element {
  const step = chosen.step ?? 0;
  const found = previews.indexOf(chosen);
  const position = found >= 0 ? found : previews.findLastIndex((one) => (one.step ?? 0) <= step);
  return (
    <label class="dx-slider">
      {label}
      <input
        type="range"
        aria-label={label}
        aria-valuetext={`step ${step}`}
        min={0}
        max={previews.length - 1}
        value={position}
        onInput={(event) => onChange(event.currentTarget.valueAsNumber)}
      />
      <b>{formatInteger(step)}</b>
    </label>
  );
}

function History({ tensor }: { tensor: RecordedTensor }): JSX.Element {
  const { previews, count } = tensor;
  // The preview itself is held, so that it stays on show after updates have thinned it away.
  const [held, setHeld] = useState<Preview | null>(null);
  const [base, setBase] = useState<Preview | null>(null);
  const shown = held ?? previews[previews.length - 1];
  return (
    <>
      {previews.length > 1 && (
        <div class="dx-controls">
          <StepSlider
            label="Step"
            previews={previews}
            chosen={shown}
            onChange={(n) => setHeld(n === previews.length - 1 ? null : previews[n])}
          />
          <label>
            <input
              type="checkbox"
              checked={base !== null}
              onChange={() => setBase(base ? null : previews[0])}
            />
            Show change
          </label>
          {base && (
            <StepSlider
              label="Since"
              previews={previews}
              chosen={base}
              onChange={(n) => setBase(previews[n])}
            />
          )}
          {previews.length < count && (
            <span class="dx-muted" title="Exports hold all of them.">
              {previews.length} of {plural(count, 'preview')}
            </span>
          )}
        </div>
      )}
      {base ? <ChangeCard from={base} to={shown} /> : <PreviewCard preview={shown} />}
    </>
  );
}

export function Tensors({ only = [] }: { only?: string[] }): JSX.Element {
  const { summary, tensors: part } = useParts('summary', 'tensors');
  const [chosen, setChosen] = useState<string>();
  if (!part) return <Loading />;
  const wanted = (name: string) => only.some((one) => name === one || name.startsWith(`${one}/`));
  const tensors = part.tensors.filter(({ name }) => only.length === 0 || wanted(name));
  if (tensors.length === 0) {
    return (
      <Empty line={`dash_ext.tensor(${JSON.stringify(only[0] ?? 'attention')}, x)`}>
        No {only.length ? 'such ' : ''}tensor has been recorded. To see one:
      </Empty>
    );
  }
  const several = tensors.some((one) => one.worker !== tensors[0].worker);
  const label = (one: RecordedTensor) => one.name + (several ? ` (worker ${one.worker})` : '');
  const tensor = tensors.find((one) => label(one) === chosen) ?? tensors[0];
  return (
    <>
      {part.title && <p class="dx-muted">{part.title}</p>}
      {tensor.name && (
        <div class="dx-chips" role="group" aria-label="Tensors">
          {tensors.map((one) => (
            <button
              key={label(one)}
              aria-pressed={one === tensor}
              onClick={() => setChosen(label(one))}
            >
              {label(one)}
            </button>
          ))}
          {part.left_out > 0 && (
            <span class="dx-muted">and {formatInteger(part.left_out)} more in the export</span>
          )}
        </div>
      )}
      <History key={`${summary?.session_id} ${label(tensor)}`} tensor={tensor} />
    </>
  );
}
