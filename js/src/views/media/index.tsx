import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

import type { MediaSeries } from '../../generated/parts';
import { contains, Menu, Search, usePages } from '../controls';
import { Empty, Loading } from '../pieces';
import { useParts } from '../use-parts';
import { MediaCard, useStop } from './card';
import { MediaItems } from './items';

const PAGE = 24;
const SEARCH_FROM = 6;

function Card({ own, session }: { own: MediaSeries[]; session?: string }): JSX.Element {
  const [chosen, choose] = useState<string>();
  const { name, worker, kind, steps, positions } = own.find((s) => s.worker === chosen) ?? own[0];
  const [stop, setStop] = useStop(`${session} ${name}`, steps);
  const workers = own.length > 1 && (
    <label>
      Worker
      <Menu label="Worker" value={worker} names={own.map((s) => s.worker)} onChange={choose} />
    </label>
  );
  return (
    <MediaCard {...{ name, kind, steps, stop }} onStop={setStop} controls={workers}>
      <MediaItems query={{ name, worker, position: positions[stop] }} />
    </MediaCard>
  );
}

export function Media({ only = [] }: { only?: string[] }): JSX.Element {
  const { summary, media } = useParts('summary', 'media');
  const [search, setSearch] = useState('');
  const byName = new Map<string, MediaSeries[]>();
  for (const one of media?.series ?? []) {
    if (only.length > 0 && !only.some((n) => `${one.name}/`.startsWith(`${n}/`))) continue;
    byName.set(one.name, [...(byName.get(one.name) ?? []), one]);
  }
  const found = [...byName].filter(([name]) => contains(name, search));
  const [limit, more] = usePages(PAGE, found.length, 'name');
  if (!media) return <Loading />;
  if (byName.size === 0) {
    return (
      <Empty line={`dash_ext.log({${JSON.stringify(only[0] ?? 'samples')}: dash_ext.Image(x)})`}>
        No {only.length ? 'such ' : ''}pictures, text, tables or sound have been logged. To see
        some:
      </Empty>
    );
  }
  const session = summary?.session_id;
  return (
    <>
      {byName.size >= SEARCH_FROM && (
        <div class="dx-controls">
          <Search label="Find a name" value={search} onChange={setSearch} />
        </div>
      )}
      {found.length === 0 && <Empty>No name contains “{search}”.</Empty>}
      <div class="dx-grid dx-media-grid">
        {found.slice(0, limit).map(([name, own]) => (
          <Card key={`${session} ${name}`} own={own} session={session} />
        ))}
      </div>
      {more}
    </>
  );
}
