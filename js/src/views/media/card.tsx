import type { ComponentChildren, JSX } from 'preact';

import { useKept } from '../../charts/kept';
import { formatInteger } from '../../format';

type Steps = ArrayLike<number> & { indexOf(step: number): number; lastIndexOf(s: number): number };

/** A slider's place among rising steps. At the end it moves on with them, and elsewhere stays. */
export function useStop(key: string, steps: Steps): [number, (stop: number) => void] {
  const [{ step, repeat }, set] = useKept(`media ${key}`, {
    step: null as number | null,
    repeat: 0,
  });
  const last = steps.length - 1;
  const first = step === null ? -1 : steps.indexOf(step);
  const stop = first < 0 ? last : Math.min(first + repeat, steps.lastIndexOf(step ?? 0));
  const move = (to: number) =>
    set({ step: to === last ? null : steps[to], repeat: to - steps.indexOf(steps[to]) });
  return [stop, move];
}

interface Props {
  name: string;
  kind: string;
  steps: Steps;
  stop: number;
  onStop: (stop: number) => void;
  controls?: ComponentChildren;
  children: ComponentChildren;
}

/** One name, with a slider over its steps. */
export function MediaCard(props: Props): JSX.Element {
  const { name, kind, steps, stop, onStop, controls, children } = props;
  return (
    <section class="dx-card dx-media" aria-label={name} data-kind={kind}>
      <div class="dx-controls">
        <b class="dx-name" title={name}>
          {name}
        </b>
        <label class="dx-slider">
          Step
          {steps.length > 1 && (
            <input
              type="range"
              aria-label="Step"
              aria-valuetext={`step ${steps[stop]}`}
              min={0}
              max={steps.length - 1}
              value={stop}
              onInput={(event) => onStop(event.currentTarget.valueAsNumber)}
            />
          )}
          <b>{formatInteger(steps[stop])}</b>
        </label>
        {controls}
      </div>
      {children}
    </section>
  );
}
