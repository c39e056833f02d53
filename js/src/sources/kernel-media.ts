import type { AnyModel } from '@anywidget/types';

import type { MediaAnswer, MediaQuery } from '../generated/parts';
import { unpack } from './frames';

// What has been pushed stays at hand up to this size, since a busy kernel cannot send it again.
const KEPT_BYTES = 64 << 20;

const keyOf = ({ session = 0, worker, name, position, first = 0 }: MediaQuery): string =>
  JSON.stringify([session, worker, name, position, first]);

const unpacked = ({ buffer, byteOffset, byteLength }: DataView): unknown =>
  unpack(new Uint8Array(buffer, byteOffset, byteLength));

interface Waiting {
  key: string;
  resolve: (answer: MediaAnswer) => void;
  reject: (error: Error) => void;
}

/** A feed's media: the latest as they are pushed, and others on request. Its views share one. */
export class KernelMedia {
  private static readonly ofFeeds = new WeakMap<AnyModel, KernelMedia>();
  private readonly frames: { bytes: number; answers: Map<string, MediaAnswer> }[] = [];
  private readonly waiting = new Map<string, Waiting>();
  private session?: string;

  static of(feed: AnyModel): KernelMedia {
    const media = KernelMedia.ofFeeds.get(feed) ?? new KernelMedia(feed);
    KernelMedia.ofFeeds.set(feed, media);
    return media;
  }

  private constructor(private readonly feed: AnyModel) {
    feed.on('change:latest_media', () => this.takePushed());
    feed.on('msg:custom', ({ id, error }: { id: string; error?: string }, buffers: DataView[]) => {
      const asked = this.waiting.get(id);
      this.waiting.delete(id);
      if (error === undefined) asked?.resolve(unpacked(buffers[0]) as MediaAnswer);
      else asked?.reject(new Error(error));
    });
    this.takePushed();
  }

  private takePushed(): void {
    const frame = this.feed.get('latest_media') as DataView | undefined;
    if (!frame?.byteLength) return;
    const pushed = unpacked(frame) as { of: string; latest: [MediaQuery, MediaAnswer][] };
    if (pushed.of !== this.session) this.frames.length = 0;
    this.session = pushed.of;
    const answers = new Map(pushed.latest.map(([query, answer]) => [keyOf(query), answer]));
    this.frames.push({ bytes: frame.byteLength, answers });
    let bytes = this.frames.reduce((sum, one) => sum + one.bytes, 0);
    while (bytes > KEPT_BYTES) bytes -= this.frames.shift()?.bytes ?? 0;
    for (const { key, resolve } of this.waiting.values()) {
      const answer = answers.get(key);
      if (answer) resolve(answer);
    }
  }

  answer = async (query: MediaQuery, signal: AbortSignal): Promise<MediaAnswer> => {
    const key = keyOf(query);
    const kept = this.frames.findLast(({ answers }) => answers.has(key))?.answers.get(key);
    if (kept) return kept;
    // Dragging a slider must not queue a request for each step behind a running cell.
    await new Promise((resolve) => setTimeout(resolve, 80));
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const id = Math.random().toString(36);
      this.waiting.set(id, { key, resolve, reject });
      signal.addEventListener('abort', () => this.waiting.delete(id));
      this.feed.send({ id, query });
    });
  };
}
