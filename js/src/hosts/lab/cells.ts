import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import type { Cells } from '../../views/host';

// JupyterLab's own ids are UUIDs, and find a cell in a notebook that was renamed. A short id, such
// as "parameters", may be that of an unrelated notebook's cell.
const UNIQUE_LENGTH = 32;

const indexOf = (panel: NotebookPanel, id: string): number =>
  panel.content.widgets.findIndex((cell) => cell.model.id === id);

export function openCells(app: JupyterFrontEnd, notebooks: INotebookTracker): Cells {
  function show(panel: NotebookPanel, id: string): void {
    const index = panel.isDisposed ? -1 : indexOf(panel, id);
    if (index < 0) return;
    app.shell.activateById(panel.id);
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    void panel.content.scrollToItem(index, 'start');
  }

  return {
    find(origin, id) {
      const holders = notebooks.filter((panel) => indexOf(panel, id) >= 0);
      const path = `/${origin?.replaceAll('\\', '/')}`;
      const panel =
        holders.find(({ context }) => path.endsWith(`/${context.localPath}`)) ??
        (id.length >= UNIQUE_LENGTH ? holders.at(0) : undefined);
      return panel && (() => show(panel, id));
    },
    subscribe(listener) {
      // A notebook has no cells until it has loaded, and deleting a cell changes the active one.
      const whenLoaded = (panel: NotebookPanel) => void panel.context.ready.then(listener);
      const added = (_: unknown, panel: NotebookPanel) => whenLoaded(panel);
      notebooks.forEach(whenLoaded);
      notebooks.widgetAdded.connect(added);
      notebooks.currentChanged.connect(listener);
      notebooks.activeCellChanged.connect(listener);
      return () => {
        notebooks.widgetAdded.disconnect(added);
        notebooks.currentChanged.disconnect(listener);
        notebooks.activeCellChanged.disconnect(listener);
      };
    },
  };
}
