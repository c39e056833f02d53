/** Requests to our routes, on a Jupyter server or that of `dash-ext serve`. */

import type { PlotlyCode } from '../charts/use-plotly';
import { type Ask, type Query, Refusal } from './polled';

export interface Connection {
  ask: Ask;
  /** A request that changes something. It rejects with the server's own words. */
  post: (route: string, body: object) => Promise<unknown>;
  plotly: PlotlyCode;
}

const NOT_ENABLED =
  'The dash_ext server extension does not answer. If it was just installed, restart the Jupyter server.';

function searchOf(query: Query): URLSearchParams {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values].flat().flatMap((value) => (value == null ? [] : [[key, String(value)]])),
  );
  return new URLSearchParams(pairs);
}

/** `base` ends in a slash. `send` adds the host's credentials. */
export function connectTo(
  base: string,
  send: (url: string, init: RequestInit) => Promise<Response>,
): Connection {
  let whole: Promise<string> | undefined;

  async function request(route: string, search: string, init: RequestInit): Promise<Response> {
    const url = `${base}dash_ext/api/${route}${search}`;
    const response = await send(url, init).catch(() => {
      throw new Error('The Jupyter server cannot be reached.');
    });
    if (response.ok) return response;
    const body = (await response.json().catch(() => ({}))) as { message?: string };
    const fallback =
      response.status === 404 ? NOT_ENABLED : `The server answered ${response.status}.`;
    throw new (response.status < 500 ? Refusal : Error)(body.message ?? fallback);
  }

  return {
    plotly: {
      address: (bundle) => `${base}static/dash_ext/${bundle}.js`,
      whole: () => (whole ??= request('plotly', '', {}).then((response) => response.text())),
    },
    ask: (route, query, signal) => request(route, `?${searchOf(query)}`, { signal }),
    async post(route, body) {
      const response = await request(route, '', { method: 'POST', body: JSON.stringify(body) });
      return response.json() as Promise<unknown>;
    },
  };
}
