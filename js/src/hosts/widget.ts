/** The module of the one widget that carries our code. Each visible widget calls its `show`. */

import type { AnyModel, Host } from '@anywidget/types';
import { h, render } from 'preact';

import { KernelSource } from '../sources/kernel';
import { Root, type ViewName } from '../views/root';
import { moduleAddress } from './module-address';

type View = AnyModel<{ _feed: string; _view: ViewName; _only: string[] }>;

export default {
  initialize({ model }: { model: AnyModel<{ treemap: string; plotly: string }> }): object {
    const plotly = {
      address: moduleAddress(() => model.get('treemap')),
      whole: () => Promise.resolve(model.get('plotly')),
    };
    return {
      async show(view: View, element: HTMLElement, host: Host): Promise<() => void> {
        const source = new KernelSource(await host.getModel(view.get('_feed')));
        element.classList.add('dx-widget');
        render(
          h(Root, { source, plotly, view: view.get('_view'), only: view.get('_only') }),
          element,
        );
        return () => render(null, element);
      },
    };
  },
};
