import type {
  ComparisonAnswer,
  ComparisonQuery,
  CurveAnswer,
  CurveQuery,
  MediaAnswer,
  MediaQuery,
  PartName,
  Parts,
  ShownPreview,
} from '../generated/parts';

/** Pairs of names, of which the user says that the first is another name for the second. */
export type Joins = [name: string, into: string][];

export interface PreviewQuery {
  name: string;
  worker: string;
  position: number;
}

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
  /** The same for a chart of a comparison. */
  comparedCurves?: (query: ComparisonQuery, signal: AbortSignal) => Promise<ComparisonAnswer>;
  /** Any preview of a recorded tensor, where that does not need the kernel. */
  preview?: (query: PreviewQuery, signal: AbortSignal) => Promise<ShownPreview>;
  /** Some of the items that one call has logged under a name. */
  media?: (query: MediaQuery, signal: AbortSignal) => Promise<MediaAnswer>;
  /** Set where most of those come from the kernel, which answers only between cells. */
  readonly asksKernel?: boolean;
  /** Set for an output whose kernel has ended, so that it follows nothing any more. */
  readonly ofEarlierKernel?: boolean;
  /** Have a comparison join these metrics too, where that does not need the kernel. */
  join?: (joins: Joins) => void;
  /** Save the recording as an Arrow file, where that does not need the kernel. */
  download?: () => Promise<void>;
}
