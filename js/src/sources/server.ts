import type {
  CurveAnswer,
  CurveQuery,
  MediaAnswer,
  MediaQuery,
  PartName,
  ShownPreview,
} from '../generated/parts';
import { type Ask, ENDED_PAUSE, PolledSource } from './polled';
import type { PreviewQuery } from './source';

export interface Target {
  path: string;
  /** With these the server answers for that kernel's current session, while it has one. */
  kernel?: string;
  process?: string;
  /** The id of the output, which keeps the session that its own cell trained. */
  output?: string;
}

/** What the host of an output that follows a kernel knows, and wants to know. */
export interface Following {
  /** Whether the target's kernel is the notebook's. Undefined while that is not known. */
  isOwnKernel(): boolean | undefined;
  moved(path: string): void;
}

const RUNNING_PAUSE = 500;

/** One recording, or whichever a kernel has moved on to. */
export class ServerSource extends PolledSource {
  ofEarlierKernel = false;

  constructor(
    ask: Ask,
    private target: Target,
    private readonly following?: Following,
  ) {
    super(ask);
  }

  protected pause(): number {
    return this.parts.summary?.status === 'running' && !this.error ? RUNNING_PAUSE : ENDED_PAUSE;
  }

  /** Fetch the summary, and whichever parts are subscribed to and have changed. */
  protected async update(signal?: AbortSignal): Promise<boolean> {
    const names = new Set<PartName>(['summary', ...[...this.listeners.values()].flat()]);
    const isOwn = this.following ? this.following.isOwnKernel() : true;
    const target = isOwn ? this.target : { path: this.target.path };
    const part = [...names].map((name) => `${name}:${this.parts[name]?.revision ?? ''}`);
    const frame = await this.frame('frame', { ...target, part, continued: 'yes' }, signal);
    const earlier = Boolean(this.target.process) && isOwn !== undefined && !frame.alive;
    const isSame = !this.error && earlier === this.ofEarlierKernel;
    if (isSame && Object.keys(frame.parts).length === 0) return false;
    this.ofEarlierKernel = earlier;
    if (frame.path && frame.path !== this.target.path) this.following?.moved(frame.path);
    // One session's parts must never show beside another's.
    this.parts = { ...(frame.path === this.target.path ? this.parts : {}), ...frame.parts };
    this.target = { ...this.target, path: frame.path ?? this.target.path };
    return true;
  }

  curves = ({ names, workers, ...rest }: CurveQuery, signal: AbortSignal): Promise<CurveAnswer> =>
    this.inTurn(
      'curves',
      { path: this.target.path, ...rest, name: names, worker: workers },
      signal,
    );

  preview = (query: PreviewQuery, signal: AbortSignal): Promise<ShownPreview> =>
    this.inTurn('preview', { path: this.target.path, ...query }, signal);

  media = (query: MediaQuery, signal: AbortSignal): Promise<MediaAnswer> =>
    this.inTurn('media', { path: this.target.path, ...query }, signal);

  download = async (): Promise<void> => {
    const response = await this.ask('export', { path: this.target.path });
    const name = /utf-8''(.+)/.exec(response.headers.get('Content-Disposition') ?? '')?.[1];
    const link = document.createElement('a');
    link.download = decodeURIComponent(name ?? 'session.arrow');
    link.href = URL.createObjectURL(await response.blob());
    link.click();
    // The browser gives no word of when it has finished with it.
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  };
}
