import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

import { sessionColour } from '../../charts/colours';
import { formatDate, formatInteger, plural } from '../../format';
import type { ListedSession } from '../../generated/parts';
import { Check, contains, Search } from '../controls';
import { Status } from '../pieces';
import { Label } from './tags';

// More sessions than this are found by searching.
const PAGE = 200;
const SEARCH_FROM = 8;

interface Props {
  sessions: ListedSession[];
  shown: string | null;
  following: boolean;
  follows: 'notebook' | 'newest';
  /** Null means: whichever is followed. */
  onChoose: (path: string | null) => void;
}

/** A column beside a wide dashboard, and a drawer above a narrow one. */
export function SessionList(props: Props): JSX.Element {
  const { sessions, shown, following, follows, onChoose } = props;
  const [open, setOpen] = useState(false);
  const [search, setSearch] = useState('');
  const found = sessions.filter((one) =>
    contains([one.name, one.label, one.path, ...one.tags].join(' '), search),
  );
  return (
    <nav class="dx-sessions" aria-label="Sessions" data-open={open}>
      <div class="dx-controls">
        <button class="dx-branch dx-drawer" aria-expanded={open} onClick={() => setOpen(!open)}>
          {plural(sessions.length, 'session')}
        </button>
        <Check
          label={`Follow ${follows}`}
          title={`Show the ${follows === 'newest' ? follows : "active notebook's"} session`}
          value={following}
          onChange={(on) => onChoose(on ? null : shown)}
        />
      </div>
      <div class="dx-session-list">
        {sessions.length >= SEARCH_FROM && (
          <Search label="Find a session" value={search} onChange={setSearch} />
        )}
        {found
          .slice(0, PAGE)
          .map(({ path, session_id, name, short_name, label, state, step, created }) => (
            <button
              key={path}
              title={`${name}\n${path}`}
              aria-current={path === shown}
              onClick={() => onChoose(path)}
            >
              <i class="dx-dot" style={{ background: sessionColour(session_id) }} />
              <span class="dx-name">{short_name ?? name}</span>
              <Status status={state} />
              <Label label={label} />
              <small class="dx-muted">
                {[created && formatDate(created), step !== null && `step ${formatInteger(step)}`]
                  .filter(Boolean)
                  .join(' · ')}
              </small>
            </button>
          ))}
        {found.length > PAGE && (
          <p class="dx-muted">Search to find the other {found.length - PAGE}.</p>
        )}
      </div>
    </nav>
  );
}
