/** A double click on an `.arrow` file opens it in the dashboard. */

import { ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { WidgetTracker } from '@jupyterlab/apputils';
import {
  ABCWidgetFactory,
  type DocumentRegistry,
  DocumentWidget,
  TextModelFactory,
} from '@jupyterlab/docregistry';
import { INotebookTracker } from '@jupyterlab/notebook';
import { h } from 'preact';

import { ServerSource } from '../../sources/server';
import type { Cells } from '../../views/host';
import { Root } from '../../views/root';
import { openCells } from './cells';
import { connect, type Connection } from './connection';
import { dashIcon } from './icon';
import { PreactWidget } from './preact-widget';

const FILE_TYPE = 'dash-ext-arrow';
const FACTORY = 'Training dashboard';

/** Loads no content, since the server reads the file, and so must never save any. */
class UnloadedModelFactory extends TextModelFactory {
  override get name(): string {
    return FILE_TYPE;
  }

  override get fileFormat(): null {
    return null;
  }

  override createNew(): DocumentRegistry.ICodeModel {
    const model = super.createNew();
    model.readOnly = true;
    return model;
  }
}

class ViewerFactory extends ABCWidgetFactory<DocumentWidget> {
  constructor(
    private readonly connection: Connection,
    private readonly cells?: Cells,
  ) {
    const fileTypes = [FILE_TYPE];
    super({
      name: FACTORY,
      modelName: FILE_TYPE,
      fileTypes,
      defaultFor: fileTypes,
      readOnly: true,
    });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    const { ask, plotly } = this.connection;
    // JupyterLab saves even a read-only model on Ctrl+S, and would then show an error.
    context.save = () => Promise.resolve();
    const content = new PreactWidget();
    content.addClass('dx-host');
    content.addClass('dx-viewer');
    const draw = () =>
      content.draw(
        h(Root, {
          source: new ServerSource(ask, { path: context.localPath }),
          plotly,
          cells: this.cells,
        }),
      );
    context.pathChanged.connect(draw, content);
    draw();
    const widget = new DocumentWidget({ content, context });
    widget.title.icon = dashIcon;
    widget.toolbar.hide();
    return widget;
  }
}

export const viewerPlugin: JupyterFrontEndPlugin<void> = {
  id: 'dash-ext:viewer',
  description: 'Opens exported sessions.',
  autoStart: true,
  optional: [ILayoutRestorer, INotebookTracker],
  activate(app, restorer: ILayoutRestorer | null, notebooks: INotebookTracker | null) {
    const cells = notebooks ? openCells(app, notebooks) : undefined;
    const factory = new ViewerFactory(connect(app.serviceManager.serverSettings), cells);
    app.docRegistry.addFileType({
      name: FILE_TYPE,
      displayName: 'Arrow file',
      extensions: ['.arrow'],
      mimeTypes: ['application/vnd.apache.arrow.file'],
      fileFormat: 'base64',
      icon: dashIcon,
    });
    app.docRegistry.addModelFactory(new UnloadedModelFactory());
    app.docRegistry.addWidgetFactory(factory);

    const tracker = new WidgetTracker<DocumentWidget>({ namespace: 'dash-ext-viewer' });
    factory.widgetCreated.connect((_, widget) => {
      widget.context.pathChanged.connect(() => void tracker.save(widget));
      void tracker.add(widget);
    });
    void restorer?.restore(tracker, {
      command: 'docmanager:open',
      name: (widget) => widget.context.path,
      args: (widget) => ({ path: widget.context.path, factory: FACTORY }),
    });
  },
};
