import type { AnyModel } from '@anywidget/types';

import type { PartName, Parts } from '../generated/parts';
import { unpack } from './frames';
import { KernelMedia } from './kernel-media';
import type { Source } from './source';

/** The traits of a feed widget, which the kernel pushes. It is asked only for earlier media. */
export class KernelSource implements Source {
  private unpacked: Parts = {};
  private readonly frames = new Map<PartName, DataView>();

  readonly asksKernel = true;
  readonly media: Source['media'];

  constructor(private readonly feed: AnyModel) {
    this.media = KernelMedia.of(feed).answer;
  }

  get parts(): Parts {
    for (const name of this.feed.get('_names') as PartName[]) {
      const frame = this.feed.get(name) as DataView | undefined;
      if (frame?.byteLength && frame !== this.frames.get(name)) {
        this.frames.set(name, frame);
        const bytes = new Uint8Array(frame.buffer, frame.byteOffset, frame.byteLength);
        this.unpacked = { ...this.unpacked, ...unpack(bytes).parts };
      }
    }
    return this.unpacked;
  }

  subscribe(names: PartName[], listener: () => void): () => void {
    for (const name of names) this.feed.on(`change:${name}`, listener);
    return () => names.forEach((name) => this.feed.off(`change:${name}`, listener));
  }
}
