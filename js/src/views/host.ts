import { createContext } from 'preact';
import { useContext } from 'preact/hooks';

import type { PlotlyCode } from '../charts/use-plotly';
import type { Location } from '../generated/parts';
import type { Source } from '../sources/source';

/** The cells of the notebooks that are open, and the server's scripts. */
export interface Cells {
  /** A function that shows the cell, if it is there. `origin` is the path that was recorded. */
  find(origin: string | null, id: string): (() => void) | undefined;
  /** The same for a line of a cell or of a script. */
  findLine(origin: string | null, location: Location): (() => void) | undefined;
  /** Call `listener` when `find` may answer differently, until the returned function is called. */
  subscribe(listener: () => void): () => void;
}

/** Each request to show a finding is a new object, so that the same one can be asked for again. */
export interface WantedFinding {
  session: string;
  key: string;
}

/** What a host gives its views. Only some hosts have `cells`, or ask for a finding. */
export interface Hosting {
  source: Source;
  plotly: PlotlyCode;
  cells?: Cells;
  wanted?: WantedFinding;
  /** Of a host that keeps the tab in its address. */
  tabs?: { tab: string; onTab: (tab: string) => void };
}

export const Host = createContext<(Hosting & { visible: boolean }) | null>(null);

export function useHost(): Hosting & { visible: boolean } {
  const host = useContext(Host);
  if (!host) throw new Error('A view was drawn outside a Root');
  return host;
}
