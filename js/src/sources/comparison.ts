import { unpack } from './frames';
import type { PartName, Parts } from './parts';
import { poll } from './polling';
import { type Ask, Refusal } from './server';
import type { Source } from './source';

const RUNNING_PAUSE = 1000;
// A session that has ended can still be resumed, renamed or tagged.
const ENDED_PAUSE = 2000;

/** Polls the server for a comparison of some recordings. */
export class ComparisonSource implements Source {
  parts: Parts = {};
  error?: string;
  private readonly listeners = new Set<() => void>();
  private stop?: () => void;

  constructor(
    private readonly ask: Ask,
    private readonly paths: string[],
  ) {}

  subscribe(_: PartName[], listener: () => void): () => void {
    this.listeners.add(listener);
    this.stop?.();
    this.stop = poll(async (signal) => {
      await this.refresh(signal);
      const running = this.parts.comparison?.sessions.some(({ status }) => status === 'running');
      return running ? RUNNING_PAUSE : ENDED_PAUSE;
    });
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size === 0) this.stop?.();
    };
  }

  async refresh(signal?: AbortSignal): Promise<void> {
    const query = this.paths.map((path): [string, string] => ['path', path]);
    query.push(['have', this.parts.comparison?.revision ?? '']);
    try {
      const response = await this.ask('compare', query, signal);
      const { parts } = unpack(new Uint8Array(await response.arrayBuffer()));
      if (!this.error && !parts.comparison) return;
      this.parts = { ...this.parts, ...parts };
      this.error = undefined;
    } catch (error) {
      if (signal?.aborted) return;
      this.error = (error as Error).message;
      if (error instanceof Refusal) this.parts = {};
    }
    for (const listener of this.listeners) listener();
  }
}
