import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import { type Connection, connectTo } from '../../sources/connection';

export type { Connection };

/** With JupyterLab's base URL and credentials. */
export const connect = (settings: ServerConnection.ISettings): Connection =>
  connectTo(URLExt.join(settings.baseUrl, '/'), (url, init) =>
    ServerConnection.makeRequest(url, init, settings),
  );
