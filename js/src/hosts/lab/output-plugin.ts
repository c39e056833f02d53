/** Our outputs in notebooks: `%dash`, previews and model summaries. */

import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { INotebookTracker } from '@jupyterlab/notebook';
import { type IRenderMime, IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { Panel, type Widget } from '@lumino/widgets';
import { h } from 'preact';

import { ComparisonSource } from '../../sources/comparison';
import { embeddedSource } from '../../sources/embedded';
import { type Following, ServerSource } from '../../sources/server';
import type { Source } from '../../sources/source';
import type { Cells } from '../../views/host';
import { Root } from '../../views/root';
import { openCells } from './cells';
import { connect, type Connection } from './connection';
import { PreactWidget } from './preact-widget';
import { MIME_TYPE, outputOf, ownerOf, renewAtSave, runsOn, store } from './saved-outputs';

const WIDGET_TYPE = 'application/vnd.jupyter.widget-view+json';
// Lower wins, and widgets have -10.
const RANK = -20;

/** Shows the live view where there is one, and else the output's own still picture. */
class OutputRenderer extends Panel implements IRenderMime.IRenderer {
  private identity?: string;
  private model?: IRenderMime.IMimeModel;
  private live = false;
  private picture?: IRenderMime.IRenderer;
  private rendering = Promise.resolve();

  constructor(
    private readonly connection: Connection,
    private readonly registry: IRenderMimeRegistry,
    private readonly notebooks: INotebookTracker | null,
    private readonly cells?: Cells,
  ) {
    super();
    this.addClass('dx-output');
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const next = () => this.present(model);
    return (this.rendering = this.rendering.then(next, next));
  }

  private async present(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    const { view, frame, path, paths, kernel, process, output } = outputOf(model);
    // The picture is renewed as each cell ends, and that must not reset the live view.
    const shown = view === 'widget' ? model.data[WIDGET_TYPE] : [frame, process ?? path, paths];
    const identity = JSON.stringify([view, shown]);
    if (identity === this.identity && this.live) return;
    if (identity !== this.identity || view !== 'widget') {
      this.identity = identity;
      let source: Source | undefined = frame ? embeddedSource(frame) : undefined;
      const { ask } = this.connection;
      let server: ComparisonSource | ServerSource | undefined;
      if (view !== 'widget' && Array.isArray(paths)) server = new ComparisonSource(ask, paths);
      else if (view !== 'widget' && path !== undefined) {
        const target = { path, kernel, process, output };
        server = new ServerSource(ask, target, this.following(model, kernel));
      }
      if (server) {
        await server.refresh();
        if (!server.error) source = server;
      }
      if (this.isDisposed) return;
      [...this.widgets].forEach((child: Widget) => child.dispose());
      this.live = source !== undefined;
      if (source && view !== 'widget') {
        const content = new PreactWidget();
        this.addWidget(content);
        const { plotly } = this.connection;
        content.draw(h(Root, { source, view, plotly, cells: this.cells }));
        return;
      }
      this.picture = this.registry.createRenderer('text/html');
      this.picture.addClass('dx-picture');
      this.addWidget(this.picture);
      if (view === 'widget') void this.addLiveWidget(model);
    }
    await this.picture?.renderModel(model);
  }

  private following(model: IRenderMime.IMimeModel, kernel?: string): Following {
    const owner = this.notebooks && ownerOf(this.notebooks, model);
    return {
      // An output in a console has no notebook, and is never copied.
      isOwnKernel: () => (owner ? runsOn(owner, kernel) : true),
      moved: (path) => this.model && store(this.model, path),
    };
  }

  /** CSS swaps the picture for the widget once that has drawn, which it never may. */
  private async addLiveWidget(model: IRenderMime.IMimeModel): Promise<void> {
    // Each notebook has its own widget renderer, and an output may be drawn before it is placed.
    const owner = () => this.notebooks?.find((panel) => panel.node.contains(this.node));
    while (!this.isAttached || !this.node.isConnected) {
      if (!(await this.outlastsPause())) return;
    }
    const registry = owner()?.content.rendermime;
    if (!model.trusted || !registry?.getFactory(WIDGET_TYPE)) return;
    const factory = registry.getFactory(WIDGET_TYPE);
    const widget = registry.createRenderer(WIDGET_TYPE);
    widget.addClass('dx-live');
    this.addWidget(widget);
    void widget.renderModel(model);
    // After a reload the notebook's widget manager comes later, and brings a factory of its own.
    while (registry.getFactory(WIDGET_TYPE) === this.registry.getFactory(WIDGET_TYPE)) {
      if (!(await this.outlastsPause()) || widget.isDisposed) return;
    }
    if (registry.getFactory(WIDGET_TYPE) === factory) return;
    widget.dispose();
    await this.addLiveWidget(model);
  }

  private async outlastsPause(): Promise<boolean> {
    await new Promise((resolve) => setTimeout(resolve, 200));
    return !this.isDisposed;
  }
}

export const outputPlugin: JupyterFrontEndPlugin<void> = {
  id: 'dash-ext:output',
  description: 'Draws dashboards, tensor previews and model summaries in cell outputs.',
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [INotebookTracker],
  activate(app, registry: IRenderMimeRegistry, notebooks: INotebookTracker | null) {
    const connection = connect(app.serviceManager.serverSettings);
    const cells = notebooks ? openCells(app, notebooks) : undefined;
    if (notebooks) renewAtSave(notebooks, connection.ask);
    const createRenderer = () => new OutputRenderer(connection, registry, notebooks, cells);
    // Safe in untrusted notebooks: an output is data, and all of it is shown as text.
    registry.addFactory({ safe: true, mimeTypes: [MIME_TYPE], createRenderer }, RANK);
  },
};
