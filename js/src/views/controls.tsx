/** The controls that several views share. */

import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';

import { plural } from '../format';

interface Control<Value> {
  label: string;
  value: Value;
  onChange: (value: Value) => void;
}

type ChoiceProps<Value> = Control<Value> & { options: [Value, string][] };

export function Choice<Value>(props: ChoiceProps<Value>): JSX.Element {
  const { label, value, options, onChange } = props;
  return (
    <span class="dx-choice" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button
          key={text}
          type="button"
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {text}
        </button>
      ))}
    </span>
  );
}

export function Search({ label, value, onChange }: Control<string>): JSX.Element {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export const commaSeparated = (text: string): string[] =>
  text
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);

export const contains = (text: string, search: string): boolean =>
  text.toLowerCase().includes(search.trim().toLowerCase());

type ListProps = Control<string> & { names?: string[]; children?: ComponentChildren };

/** A button for each name, and then `children`. */
export const Chips = ({ label, value, names = [], onChange, children }: ListProps): JSX.Element => (
  <div class="dx-chips" role="group" aria-label={label}>
    {names.map((name) => (
      <button key={name} aria-pressed={name === value} onClick={() => onChange(name)}>
        {name}
      </button>
    ))}
    {children}
  </div>
);

/** `children` are options that come before those of the names. */
export const Menu = ({ label, value, names = [], onChange, children }: ListProps): JSX.Element => (
  <select aria-label={label} value={value} onChange={(e) => onChange(e.currentTarget.value)}>
    {children}
    {names.map((name) => (
      <option key={name} value={name}>
        {name}
      </option>
    ))}
  </select>
);

type CheckProps = Control<boolean> & { title?: string; class?: string };

export const Check = ({ label, value, onChange, ...rest }: CheckProps): JSX.Element => (
  <label {...rest}>
    <input type="checkbox" checked={value} onChange={() => onChange(!value)} />
    {label}
  </label>
);

/** How many of a long list's items to draw, and the button that draws more while there are any. */
export function usePages(
  page: number,
  count: number,
  noun: string,
  grown = (n: number) => n + page,
): [number, JSX.Element | false] {
  const [limit, setLimit] = useState(page);
  const more = count > limit && (
    <button class="dx-link" onClick={() => setLimit(grown(limit))}>
      Show more of {plural(count, noun)}
    </button>
  );
  return [limit, more];
}
