/** Requests to our server extension, with JupyterLab's base URL and credentials. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import { type Ask, Refusal } from '../../sources/server';

export interface Connection {
  ask: Ask;
  treemapAddress: () => string;
}

const NOT_ENABLED =
  'The dash_ext server extension does not answer. If it was just installed, restart the Jupyter server.';

export function connect(settings: ServerConnection.ISettings): Connection {
  return {
    treemapAddress: () => URLExt.join(settings.baseUrl, 'static/dash_ext/treemap.js'),
    async ask(route, query, signal) {
      const url = `${URLExt.join(settings.baseUrl, 'dash_ext/api', route)}?${new URLSearchParams(query)}`;
      const response = await ServerConnection.makeRequest(url, { signal }, settings).catch(() => {
        throw new Error('The Jupyter server cannot be reached.');
      });
      if (response.ok) return response;
      const body = (await response.json().catch(() => ({}))) as { message?: string };
      const fallback =
        response.status === 404 ? NOT_ENABLED : `The server answered ${response.status}.`;
      throw new (response.status < 500 ? Refusal : Error)(body.message ?? fallback);
    },
  };
}
