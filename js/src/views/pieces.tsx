/** The small things that several views are built from. */

import type { ComponentChildren, JSX } from 'preact';

import { formatBytes, formatCount, formatInteger } from '../format';

type Parent = { children?: ComponentChildren };

/** A view with nothing to show says why, and which line would fill it. */
export function Empty({ children, line }: Parent & { line?: string }): JSX.Element {
  return (
    <div class="dx-empty">
      <p>{children}</p>
      {line && <code>{line}</code>}
    </div>
  );
}

export const Loading = (): JSX.Element => <Empty>Reading the recording…</Empty>;

export const Bytes = ({ value }: { value: number }): JSX.Element => (
  <span title={`${formatInteger(value)} bytes`}>{formatBytes(value)}</span>
);

export const Count = ({ value }: { value: number }): JSX.Element => (
  <span title={formatInteger(value)}>{formatCount(value)}</span>
);

export const Unknown = ({ reason }: { reason?: string | null }): JSX.Element => (
  <span class="dx-muted">{reason ?? 'unknown'}</span>
);

export function Status({ status }: { status: string }): JSX.Element {
  return (
    <span class="dx-status" data-status={status}>
      {status}
    </span>
  );
}

export function Tile({
  label,
  note,
  children,
}: Parent & { label: string; note?: ComponentChildren }): JSX.Element {
  return (
    <div class="dx-tile" role="group" aria-label={label}>
      <span title={label}>{label}</span>
      <b>{children}</b>
      <small>{note}</small>
    </div>
  );
}

export function Section({
  title,
  note,
  children,
}: Parent & { title: string; note?: ComponentChildren }): JSX.Element {
  return (
    <section class="dx-card" aria-label={title}>
      <div class="dx-heading">
        <b>{title}</b>
        {note && <span class="dx-muted">{note}</span>}
      </div>
      {children}
    </section>
  );
}

export type Fact = [name: string, value: ComponentChildren];

export function Facts({ facts }: { facts: Fact[] }): JSX.Element {
  return (
    <div class="dx-facts">
      {facts.map(([name, value]) => (
        <div key={name}>
          <span>{name}</span>
          <span>{value}</span>
        </div>
      ))}
    </div>
  );
}

interface ChoiceProps<Value> {
  label: string;
  value: Value;
  options: [Value, string][];
  onChange: (value: Value) => void;
}

export function Choice<Value>({
  label,
  value,
  options,
  onChange,
}: ChoiceProps<Value>): JSX.Element {
  return (
    <span class="dx-choice" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </span>
  );
}

interface SearchProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

export function Search({ label, value, onChange }: SearchProps): JSX.Element {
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

export const contains = (text: string, search: string): boolean =>
  text.toLowerCase().includes(search.trim().toLowerCase());

export interface Share {
  label: string;
  bytes: number;
  /** None for what is free. */
  colour?: string;
}

interface BarProps {
  shares: { label: string; size: number; colour?: string }[];
  say: (size: number) => ComponentChildren;
}

export const SplitBar = ({ shares }: { shares: Share[] }): JSX.Element => (
  <ShareBar
    shares={shares.map((share) => ({ ...share, size: share.bytes }))}
    say={(size) => <Bytes value={size} />}
  />
);

export function ShareBar({ shares, say }: BarProps): JSX.Element {
  // Growth factors that add up to less than 1 would not fill the bar.
  const percent = 100 / (shares.reduce((sum, { size }) => sum + size, 0) || 1);
  const style = (share: { colour?: string }) => ({ background: share.colour ?? 'var(--dx-well)' });
  return (
    <div class="dx-split">
      <div class="dx-split-bar">
        {shares.map((share) => (
          <i key={share.label} style={{ ...style(share), flexGrow: share.size * percent }} />
        ))}
      </div>
      <div class="dx-legend">
        {shares.map((share) => (
          <span key={share.label}>
            <i style={style(share)} />
            {share.label} <b>{say(share.size)} </b>
          </span>
        ))}
      </div>
    </div>
  );
}
