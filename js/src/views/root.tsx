import type { JSX } from 'preact';
import { useMemo, useRef } from 'preact/hooks';

import { useVisible } from '../charts/visibility';
import { Compare } from './comparison';
import { Dashboard } from './dashboard';
import { Host, type Hosting } from './host';
import { Media } from './media';
import { Memory } from './memory';
import { Models } from './models';
import { Tensors } from './tensors';

const VIEWS = {
  dashboard: Dashboard,
  media: Media,
  memory: Memory,
  model: Models,
  tensors: Tensors,
  compare: Compare,
};
export type ViewName = keyof typeof VIEWS;

interface RootProps extends Hosting {
  view?: ViewName;
  /** Narrows the view to some devices, or to one name. */
  only?: string[];
}

/** A notebook would take `x`, Enter and the arrows as its own shortcuts. Only saving is left to it. */
function keepKey(event: KeyboardEvent): void {
  const saves = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === 's';
  if (!saves) event.stopPropagation();
}

/** What every host mounts. */
export function Root(props: RootProps): JSX.Element {
  const { source, plotly, view = 'dashboard', only, cells, wanted, tabs } = props;
  const element = useRef<HTMLDivElement>(null);
  const visible = useVisible(element);
  const host = useMemo(
    () => ({ source, plotly, cells, wanted, tabs, visible }),
    [source, plotly, cells, wanted, tabs, visible],
  );
  const View: (props: { only?: string[] }) => JSX.Element = VIEWS[view];
  return (
    <div class="dx-root" ref={element} onKeyDown={keepKey}>
      <div class="dx-stack">
        <Host.Provider value={host}>
          <View only={only} />
        </Host.Provider>
      </div>
    </div>
  );
}
