import type {
  ComparisonAnswer,
  ComparisonQuery,
  MediaAnswer,
  MediaQuery,
} from '../generated/parts';
import { type Ask, ENDED_PAUSE, PolledSource, type Query } from './polled';
import type { Joins } from './source';

const RUNNING_PAUSE = 1000;

export const joinArguments = (joins: Joins): Query => ({
  join: joins.map(([name]) => name),
  into: joins.map(([, into]) => into),
});

/** A comparison of some recordings. */
export class ComparisonSource extends PolledSource {
  private joins: Joins = [];

  constructor(
    ask: Ask,
    private readonly paths: string[],
  ) {
    super(ask);
  }

  private target(): Query {
    return { path: this.paths, ...joinArguments(this.joins) };
  }

  protected pause(): number {
    const running = this.parts.comparison?.sessions.some(({ status }) => status === 'running');
    return running ? RUNNING_PAUSE : ENDED_PAUSE;
  }

  protected async update(signal?: AbortSignal): Promise<boolean> {
    const have = this.parts.comparison?.revision ?? '';
    const { parts } = await this.frame('compare', { ...this.target(), have }, signal);
    if (parts.comparison) this.parts = parts;
    return Boolean(this.error || parts.comparison);
  }

  join = (joins: Joins): void => {
    this.joins = joins;
    if (this.listeners.size > 0) this.restart();
  };

  media = (query: MediaQuery, signal: AbortSignal): Promise<MediaAnswer> =>
    this.inTurn('compared_media', { path: this.paths, ...query }, signal);

  comparedCurves = (fields: ComparisonQuery, signal: AbortSignal): Promise<ComparisonAnswer> =>
    this.inTurn('compared_curves', { ...this.target(), ...fields }, signal);
}
