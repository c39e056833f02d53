/** The page of `dash-ext serve`. What it shows is in its address, after the `#`. */
import { h, render } from 'preact';

import { connectTo } from '../sources/connection';
import { Panel, type PanelView } from '../views/panel';

const element = document.getElementById('panel') as HTMLElement;
const headers = { 'X-XSRFToken': element.dataset.xsrf ?? '' };
const connection = connectTo(new URL('.', location.href).href, (url, init) =>
  fetch(url, { ...init, headers }),
);

function go(fields: [name: string, value: string | null][]): void {
  const given = fields.filter((field): field is [string, string] => Boolean(field[1]));
  history.pushState(null, '', `#${new URLSearchParams(given)}`);
  draw();
}

function draw(): void {
  const address = new URLSearchParams(location.hash.slice(1));
  const [chosen, tab, compared] = [
    address.get('session'),
    address.get('tab'),
    address.getAll('compare'),
  ];
  const view =
    (['table', 'compare'] as const).find((one) => one === address.get('view')) ?? 'dashboard';
  const onView = (next: PanelView, selected: string[]) =>
    go([
      ['view', next === 'dashboard' ? null : next],
      ['session', next === 'compare' ? null : chosen],
      ...(next === 'compare' ? selected : []).map((path): [string, string] => ['compare', path]),
    ]);
  render(
    h(Panel, {
      connection,
      chosen,
      view,
      onView,
      compared: view === 'compare' ? compared : undefined,
      onChoose: (path) =>
        go([
          ['session', path],
          ['tab', view === 'dashboard' ? tab : null],
        ]),
      tabs: {
        tab: tab ?? '',
        onTab: (next) => go([...[...address].filter(([name]) => name !== 'tab'), ['tab', next]]),
      },
    }),
    element,
  );
}

// A cookie has taken the token's place, which should be in no bookmark and on no shared screen.
history.replaceState(null, '', location.pathname + location.hash);
addEventListener('popstate', draw);
element.replaceChildren();
draw();
