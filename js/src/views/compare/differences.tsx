import type { JSX } from 'preact';

import { formatInteger, plural } from '../../format';
import type { Comparison, DifferenceSection } from '../../sources/comparison-parts';
import { Section } from '../pieces';
import { Swatch } from './swatch';

function note({ recorded, rows, left_out, same }: DifferenceSection): string {
  const count = recorded.filter(Boolean).length;
  if (count < 2) return count ? 'recorded by only one session' : 'not recorded';
  if (rows.length === 0) return same ? 'no differences' : 'not recorded';
  const alike = same ? `, ${formatInteger(same)} the same` : '';
  const shown = left_out ? `; the first ${formatInteger(rows.length)} are shown` : '';
  return plural(rows.length + left_out, 'difference') + alike + shown;
}

/** Only what differs between the sessions. */
export function Differences({ comparison }: { comparison: Comparison }): JSX.Element {
  return (
    <>
      {comparison.differences.map((section) => (
        <Section key={section.title} title={section.title} note={note(section)}>
          {section.rows.length > 0 && (
            <div class="dx-differences" tabIndex={0}>
              <table class="dx-table" aria-label={section.title}>
                <thead>
                  <tr>
                    <td />
                    {comparison.sessions.map((session, n) => (
                      <th key={n} scope="col" title={session.label}>
                        <Swatch stroke={session} />
                        {session.label}
                      </th>
                    ))}
                  </tr>
                </thead>
                <tbody>
                  {section.rows.map(([name, values]) => (
                    <tr key={name}>
                      <th scope="row">{name}</th>
                      {values.map((value, n) => (
                        <td key={n} data-empty={value === null}>
                          {value ?? (section.recorded[n] ? '–' : 'not recorded')}
                        </td>
                      ))}
                    </tr>
                  ))}
                </tbody>
              </table>
            </div>
          )}
        </Section>
      ))}
    </>
  );
}
