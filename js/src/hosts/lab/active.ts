import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import type { ActiveNotebook } from '../../views/panel/use-listing';

/** Call `listener` now, and whenever the active notebook, its path or its kernel changes. */
export function followActiveNotebook(
  notebooks: INotebookTracker,
  listener: (active: ActiveNotebook) => void,
): () => void {
  let panel: NotebookPanel | null = null;
  const report = () =>
    listener({
      notebook: panel?.context.localPath ?? '',
      kernel: panel?.sessionContext.session?.kernel?.id ?? '',
    });
  const switchTo = (next: NotebookPanel | null) => {
    panel?.sessionContext.kernelChanged.disconnect(report);
    panel?.context.pathChanged.disconnect(report);
    panel = next;
    panel?.sessionContext.kernelChanged.connect(report);
    panel?.context.pathChanged.connect(report);
  };
  const changed = () => {
    switchTo(notebooks.currentWidget);
    report();
  };
  notebooks.currentChanged.connect(changed);
  changed();
  return () => {
    notebooks.currentChanged.disconnect(changed);
    switchTo(null);
  };
}
