import type { CurveAnswer, CurveQuery } from './curve-parts';
import type { PartName, Parts } from './parts';

/** Where a view's data comes from: the server, the kernel or the page itself. */
export interface Source {
  /** Replaced, never edited, and a part that has not changed keeps its identity. */
  readonly parts: Parts;
  /** Why `parts` is missing or out of date. */
  readonly error?: string;
  /** Keep these parts current, until the returned function is called. */
  subscribe(names: PartName[], listener: () => void): () => void;
  /** A closer look at some curves than the parts hold, where that does not need the kernel. */
  curves?: (query: CurveQuery, signal: AbortSignal) => Promise<CurveAnswer>;
  /** Save the recording as an Arrow file, where that does not need the kernel. */
  download?: () => Promise<void>;
}
