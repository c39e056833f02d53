/** The panel, and every way of opening it. */

import { ILabShell, ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, WidgetTracker } from '@jupyterlab/apputils';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker, type NotebookPanel } from '@jupyterlab/notebook';
import type { Message } from '@lumino/messaging';
import { h } from 'preact';

import { keep, recall } from '../../charts/kept';
import type { WantedFinding } from '../../views/host';
import { Panel, type PanelView } from '../../views/panel';
import type { ActiveNotebook } from '../../views/panel/use-listing';
import { followActiveNotebook } from './active';
import { openCells } from './cells';
import { connect } from './connection';
import { dashIcon } from './icon';
import { PreactWidget } from './preact-widget';

export const OPEN_COMMAND = 'dash-ext:open';
const TITLE = 'Training dashboard';
// `%dash panel` opens a comm to this target, which works in the middle of a cell.
const COMM_TARGET = 'dash_ext.panel';
const VIEW_KEY = 'panel view';

class PanelWidget extends PreactWidget {
  chosen: string | null = null;
  view: PanelView = 'dashboard';
  wanted?: WantedFinding & { path: string };
  onShown?: (shown: boolean) => void;

  protected override onActivateRequest(): void {
    this.node.focus();
  }

  protected override onCloseRequest(message: Message): void {
    super.onCloseRequest(message);
    this.dispose();
  }

  protected override onAfterShow(): void {
    this.onShown?.(true);
  }

  protected override onAfterHide(): void {
    this.onShown?.(false);
  }
}

export const panelPlugin: JupyterFrontEndPlugin<void> = {
  id: 'dash-ext:panel',
  description: 'Shows training sessions beside the notebook.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILabShell, ILayoutRestorer, ICommandPalette, ILauncher],
  activate(
    app,
    notebooks: INotebookTracker,
    lab: ILabShell | null,
    restorer: ILayoutRestorer | null,
    palette: ICommandPalette | null,
    launcher: ILauncher | null,
  ) {
    const connection = connect(app.serviceManager.serverSettings);
    const cells = openCells(app, notebooks);
    const followNotebook = (listener: (active: ActiveNotebook) => void) =>
      followActiveNotebook(notebooks, listener);
    const tracker = new WidgetTracker<PanelWidget>({ namespace: 'dash-ext' });
    // Notebook 7 has a page for each notebook, and restores no widgets by itself.
    const memory = `dash-ext:${location.pathname}`;
    let widget: PanelWidget | undefined;

    function choose(panel: PanelWidget, chosen: string | null, view: PanelView): void {
      panel.chosen = chosen;
      panel.view = view;
      keep(VIEW_KEY, view);
      panel.draw(
        h(Panel, {
          connection,
          followNotebook,
          cells,
          chosen,
          wanted: panel.wanted,
          view,
          onChoose: (path) => choose(panel, path, 'dashboard'),
          onView: (next) => choose(panel, chosen, next),
        }),
      );
      if (tracker.has(panel)) void tracker.save(panel);
      if (!lab) sessionStorage.setItem(memory, chosen ?? '');
    }

    function create(): PanelWidget {
      const panel = new PanelWidget();
      panel.id = 'dash-ext-panel';
      panel.node.tabIndex = -1;
      panel.addClass('dx-host');
      Object.assign(panel.title, { label: TITLE, caption: TITLE, icon: dashIcon, closable: true });
      if (lab) {
        const beside = lab.currentWidget !== null && notebooks.has(lab.currentWidget);
        lab.add(panel, 'main', { mode: beside ? 'split-right' : 'tab-after', activate: false });
        void tracker.add(panel);
      } else {
        panel.addClass('dx-side');
        panel.onShown = (shown) =>
          shown
            ? sessionStorage.setItem(memory, panel.chosen ?? '')
            : sessionStorage.removeItem(memory);
        app.shell.add(panel, 'right');
      }
      return panel;
    }

    app.commands.addCommand(OPEN_COMMAND, {
      label: (args) => (args.isPalette ? 'Open Training Dashboard' : TITLE),
      caption: 'Open the training dashboard',
      icon: (args) => (args.isPalette ? undefined : dashIcon),
      describedBy: {
        args: {
          type: 'object',
          properties: {
            path: { type: 'string' },
            session: { type: 'string' },
            finding: { type: 'string' },
            table: { type: 'boolean' },
            restored: { type: 'boolean' },
          },
        },
      },
      execute(args) {
        if (!widget || widget.isDisposed) widget = create();
        const { path, session, finding } = args as Partial<Record<string, string>>;
        widget.wanted = path && session && finding ? { path, session, key: finding } : undefined;
        const chosen = typeof path === 'string' && path ? path : null;
        // A new tab of the browser has the layout, but not the selection that was compared.
        const kept = args.restored ? (recall(VIEW_KEY) as PanelView | undefined) : undefined;
        choose(widget, chosen, kept ?? (args.table ? 'table' : 'dashboard'));
        // When a cell opens it, the keyboard stays in the notebook.
        if (!(args.quietly && lab && widget.isVisible)) app.shell.activateById(widget.id);
      },
    });
    palette?.addItem({ command: OPEN_COMMAND, category: 'dash_ext', args: { isPalette: true } });
    launcher?.add({ command: OPEN_COMMAND, category: 'Other', rank: 10 });

    if (lab) {
      void restorer?.restore(tracker, {
        command: OPEN_COMMAND,
        name: () => 'panel',
        args: (panel) => ({
          path: panel.chosen ?? '',
          table: panel.view !== 'dashboard',
          restored: true,
        }),
      });
    } else if (sessionStorage.getItem(memory) !== null) {
      const path = sessionStorage.getItem(memory);
      void app.restored.then(() => app.commands.execute(OPEN_COMMAND, { path, restored: true }));
    }

    function listen({ sessionContext }: NotebookPanel): void {
      const register = () =>
        sessionContext.session?.kernel?.registerCommTarget(COMM_TARGET, () => {
          void app.commands.execute(OPEN_COMMAND, { quietly: true });
        });
      sessionContext.kernelChanged.connect(register);
      register();
    }
    notebooks.forEach(listen);
    notebooks.widgetAdded.connect((_, panel) => listen(panel));
  },
};
