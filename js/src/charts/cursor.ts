/** The one cursor that a session's charts share, whatever their horizontal axes are. */

import { createContext } from 'preact';
import { useContext, useEffect, useReducer, useState } from 'preact/hooks';

import type { TimelinePart } from '../generated/parts';
import { interpolate } from './line/lines';
import type { Spot } from './line/readings';

/** When each of some steps was. */
export type Clock = Pick<TimelinePart, 'step' | 'time'>;

/** A step and its time in seconds since the session began. NaN is unknown. */
export interface Moment {
  step: number;
  time: number;
  /** What was pointed at, for the charts that have the same axis. */
  spot?: Spot & { axis: string };
}

/** Something that happened, of which at least one of step and time is known. */
export interface Mark extends Moment {
  kind: 'cell' | 'resume' | 'finding' | 'checkpoint' | 'alert';
  /** A few characters to draw beside it. */
  tag: string;
  text: string;
}

export class Cursor {
  private hovered: Moment | null = null;
  /** Where a click left it, so that it can be read on another tab. */
  parked: Moment | null = null;
  private readonly listeners = new Set<() => void>();

  get moment(): Moment | null {
    return this.hovered ?? this.parked;
  }

  hover(moment: Moment | null): void {
    this.hovered = moment;
    this.listeners.forEach((listener) => listener());
  }

  park(moment: Moment | null): void {
    this.parked = moment;
    this.hover(null);
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

const cursors = new Map<string, Cursor>();

/** A cell's output and the panel that show the same session share it too. */
export function cursorOf(session: string): Cursor {
  const cursor = cursors.get(session) ?? new Cursor();
  cursors.set(session, cursor);
  return cursor;
}

/** The clock's times are in seconds since the session began. Views are kept under `scope`. */
export const ChartLink = createContext<{
  cursor?: Cursor;
  clock?: Clock;
  marks?: Mark[];
  scope?: string;
}>({});

/** Fill in the step or the time, by the first clock that spans the other, or else by the last. */
export function complete<One extends Moment>(moment: One, ...clocks: (Clock | undefined)[]): One {
  if (!Number.isNaN(moment.step + moment.time)) return moment;
  const [from, to] = Number.isNaN(moment.step)
    ? (['time', 'step'] as const)
    : (['step', 'time'] as const);
  const spans = (one?: Clock) =>
    one && one[from][0] <= moment[from] && moment[from] <= one[from][one[from].length - 1];
  const clock = clocks.find(spans) ?? clocks.at(-1);
  const found = clock ? interpolate(clock[from], clock[to], moment[from]) : NaN;
  return { ...moment, [to]: to === 'step' ? Math.round(found) : found };
}

/** The session's cursor or, outside a dashboard, one of the chart's own. It redraws on a move. */
export function useCursor(visible = true): Cursor {
  const [own] = useState(() => new Cursor());
  const cursor = useContext(ChartLink).cursor ?? own;
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(
    () => (visible ? cursor.subscribe(() => redraw(undefined)) : undefined),
    [cursor, visible],
  );
  // No pointer leaves a chart that is taken away from under it.
  useEffect(() => () => cursor.hover(null), [cursor]);
  return cursor;
}

/** For a picture of some steps: which of them is nearest to the cursor, and a way to move it. */
export function useStepCursor(
  steps: ArrayLike<number>,
): [number | null, (position: number | null) => void] {
  const cursor = useCursor();
  const { clock } = useContext(ChartLink);
  const step = cursor.moment?.step ?? NaN;
  // Steps may repeat, and then only the position tells which one is meant.
  const [own, setOwn] = useState<number | null>(null);
  function move(position: number | null): void {
    setOwn(position);
    cursor.hover(position === null ? null : complete({ step: steps[position], time: NaN }, clock));
  }
  if (own !== null && own < steps.length) return [own, move];
  return [Number.isNaN(step) || !steps.length ? null : closest(steps, step), move];
}

/** The position of the value nearest to `target` among values in any order; the last of equals. */
export function closest(values: ArrayLike<number>, target: number): number {
  let best = 0;
  for (let i = 1; i < values.length; i++) {
    if (Math.abs(values[i] - target) <= Math.abs(values[best] - target)) best = i;
  }
  return best;
}
