import { alertPlugin } from './alert-plugin';
import { outputPlugin } from './output-plugin';
import { panelPlugin } from './panel-plugin';
import { statusPlugin } from './status-plugin';
import { viewerPlugin } from './viewer-plugin';

export default [alertPlugin, outputPlugin, panelPlugin, statusPlugin, viewerPlugin];
