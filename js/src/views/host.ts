import { createContext } from 'preact';

/** The cells of the notebooks that are open. */
export interface Cells {
  /** A function that shows the cell, if it is there. `origin` is the path that was recorded. */
  find(origin: string | null, id: string): (() => void) | undefined;
  /** Call `listener` when `find` may answer differently, until the returned function is called. */
  subscribe(listener: () => void): () => void;
}

/** Each request to show a finding is a new object, so that the same one can be asked for again. */
export interface WantedFinding {
  session: string;
  key: string;
}

/** What only some hosts can offer a view, or ask of it. */
export const Host = createContext<{ cells?: Cells; wanted?: WantedFinding }>({});
