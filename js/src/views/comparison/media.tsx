import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';

import { formatInteger } from '../../format';
import type { ComparedMedia, ComparisonPart, SessionStroke } from '../../generated/parts';
import { usePages } from '../controls';
import { MediaCard, useStop } from '../media/card';
import { MediaItems } from '../media/items';
import { Empty } from '../pieces';
import { Swatch } from './swatch';

const PAGE = 12;

function Card({
  media,
  sessions,
}: {
  media: ComparedMedia;
  sessions: SessionStroke[];
}): JSX.Element {
  const { name, series } = media;
  const steps = useMemo(
    () => Float64Array.from(new Set(series.flatMap((one) => [...(one?.steps ?? [])]))).sort(),
    [series],
  );
  const [stop, setStop] = useStop(`${sessions.map(({ id }) => id).join()} ${name}`, steps);
  const kind = series.find(Boolean)?.kind ?? 'text';
  return (
    <MediaCard {...{ name, kind, steps, stop }} onStop={setStop}>
      <div class="dx-side-by-side">
        {series.map((one, session) => {
          // A run that logged nothing at this step shows its last before, and says so.
          const at = one?.steps.findLastIndex((step) => step <= steps[stop]) ?? -1;
          const { id, label, short } = sessions[session];
          return (
            <div key={id} role="group" aria-label={label}>
              <div class="dx-heading">
                <Swatch stroke={sessions[session]} />
                <span class="dx-name" title={label}>
                  {short}
                </span>
                {one && at >= 0 && one.steps[at] !== steps[stop] && (
                  <small class="dx-alert">from step {formatInteger(one.steps[at])}</small>
                )}
              </div>
              {one && at >= 0 ? (
                <MediaItems
                  query={{ session, name, worker: one.worker, position: one.positions[at] }}
                />
              ) : (
                <Empty>{one ? 'Nothing yet at this step.' : 'This session did not log it.'}</Empty>
              )}
            </div>
          );
        })}
      </div>
    </MediaCard>
  );
}

/** For each name, all sessions at one step. */
export function ComparedMediaList({ comparison }: { comparison: ComparisonPart }): JSX.Element {
  const { media, sessions } = comparison;
  const [limit, more] = usePages(PAGE, media.length, 'name');
  return (
    <>
      {media.slice(0, limit).map((one) => (
        <Card key={one.name} media={one} sessions={sessions} />
      ))}
      {more}
    </>
  );
}
