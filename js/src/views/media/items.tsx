import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';

import { useVisible } from '../../charts/visibility';
import { formatInteger } from '../../format';
import type { MediaAnswer, MediaQuery, ShownItem } from '../../generated/parts';
import { Notice } from '../pieces';
import { useSource } from '../use-parts';
import { ConfusionMatrix } from './confusion';
import { Figure } from './figure';
import { Clip, Picture } from './picture';
import { LoggedTable } from './table';

const FIRST_CHARACTERS = 50_000;

function Text({ text }: { text: string }): JSX.Element {
  const [whole, setWhole] = useState(false);
  const isCut = !whole && text.length > FIRST_CHARACTERS;
  return (
    <>
      <pre class="dx-media-text" tabIndex={0}>
        {isCut ? text.slice(0, FIRST_CHARACTERS) : text}
      </pre>
      {isCut && (
        <button class="dx-link" onClick={() => setWhole(true)}>
          Show all {formatInteger(text.length)} characters
        </button>
      )}
    </>
  );
}

function Item({ item, name }: { item: ShownItem; name: string }): JSX.Element {
  const { kind, caption, data, text = '', table, confusion } = item;
  return (
    <figure data-kind={kind}>
      {kind === 'image' && data && <Picture data={data} title={caption ?? name} />}
      {kind === 'audio' && data && <Clip data={data} title={caption ?? name} />}
      {kind === 'text' && <Text text={text} />}
      {kind === 'figure' && <Figure figure={text} title={name} />}
      {table && <LoggedTable table={table} name={name} />}
      {confusion && <ConfusionMatrix {...confusion} />}
      {caption && <figcaption>{caption}</figcaption>}
    </figure>
  );
}

type Loaded = Partial<MediaAnswer> & { key?: string; error?: string };

/** One call's items. They load as they come on screen, and the last stay until then. */
export function MediaItems({ query }: { query: MediaQuery }): JSX.Element {
  const { media, asksKernel } = useSource();
  const [whole, end] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const [visible, endVisible] = [useVisible(whole), useVisible(end)];
  const [loaded, setLoaded] = useState<Loaded>({});
  const { items = [], total = 0, error } = loaded;
  const key = JSON.stringify(query);
  const isCurrent = loaded.key === key;
  const goesOn = endVisible && !error && items.length < total;
  const first = isCurrent ? (goesOn ? items.length : undefined) : visible ? 0 : undefined;

  useEffect(() => {
    if (first === undefined || !media) return;
    const controller = new AbortController();
    const { signal } = controller;
    const take = (next: (before: ShownItem[]) => Loaded) =>
      signal.aborted || setLoaded((old) => ({ ...next(first ? (old.items ?? []) : []), key }));
    media({ ...(JSON.parse(key) as MediaQuery), first }, signal).then(
      (answer) => take((before) => ({ ...answer, items: [...before, ...answer.items] })),
      ({ message }: Error) => take((before) => ({ items: before, error: message })),
    );
    return () => controller.abort();
  }, [media, key, first]);

  const notes = new Set(items.map(({ note }) => note).filter(Boolean));
  return (
    <div class="dx-media-call" ref={whole} aria-busy={!isCurrent} data-step={loaded.step}>
      <div class="dx-media-items" data-several={total > 1}>
        {items.map((item, n) => (
          <Item key={n} item={item} name={query.name} />
        ))}
        <div ref={end} class="dx-media-end" />
      </div>
      {items.length < total && (
        <small class="dx-muted">
          {formatInteger(items.length)} of {formatInteger(total)}; scroll for more
        </small>
      )}
      {notes.size > 0 && <small class="dx-muted">{[...notes].slice(0, 4).join('. ')}</small>}
      {!isCurrent && (
        <small class="dx-muted dx-media-wait">
          {asksKernel ? 'Waiting for the kernel, which answers between cells…' : 'Loading…'}
        </small>
      )}
      <Notice text={error && `This could not be read: ${error}`} />
    </div>
  );
}
