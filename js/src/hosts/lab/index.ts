import { outputPlugin } from './output-plugin';
import { panelPlugin } from './panel-plugin';
import { statusPlugin } from './status-plugin';
import { viewerPlugin } from './viewer-plugin';

export default [outputPlugin, panelPlugin, statusPlugin, viewerPlugin];
