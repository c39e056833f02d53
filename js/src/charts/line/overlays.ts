/** What a line chart draws besides lines and axes. `Plot` restores the canvas's state. */

import type uPlot from 'uplot';

import { ALERT, PALETTE } from '../colours';
import type { Mark } from '../cursor';
import { type Area, type Line, upTo } from './lines';

export type PlacedMark = Pick<Mark, 'kind' | 'tag' | 'text'> & { x: number };

/** From values to the canvas's pixels. NaN is what cannot be drawn. */
export interface Pen {
  chart: uPlot;
  /** What lies before this x is not being painted. */
  from: number;
  x: (value: number) => number;
  y: (value: number) => number;
}

const MARK_INK = 'rgba(128, 128, 128, 0.55)';

export function shadeAreas({ chart: { ctx, bbox }, ...pen }: Pen, areas: Area[]): void {
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const { colour, x, low, high } of areas) {
    const xs = x ? Array.from(x, pen.x) : [bbox.left, bbox.left + bbox.width];
    const corner = (i: number, side: ArrayLike<number>): [number, number] => [
      xs[i],
      pen.y(side[x ? i : 0]),
    ];
    ctx.beginPath();
    for (let i = 1; i < xs.length; i++) {
      const corners = [corner(i - 1, low), corner(i, low), corner(i, high), corner(i - 1, high)];
      if (xs[i] < xs[i - 1] || corners.flat().some(Number.isNaN)) continue;
      ctx.moveTo(...corners[3]);
      for (const point of corners) ctx.lineTo(...point);
    }
    ctx.fillStyle = `${colour}30`;
    ctx.fill();
  }
}

/** A curve that turns to NaN must not simply end. */
export function markNonFinite({ chart: { ctx, bbox }, ...pen }: Pen, lines: Line[]): void {
  ctx.fillStyle = ALERT;
  for (const line of lines) {
    for (let i = upTo(line.x, pen.from, false); i < line.y.length; i++) {
      if (Number.isFinite(line.y[i])) continue;
      const x = pen.x(line.x[i]);
      if (x >= bbox.left - 1 && x <= bbox.left + bbox.width + 1) {
        ctx.fillRect(x - devicePixelRatio, bbox.top, 2 * devicePixelRatio, 9 * devicePixelRatio);
      }
    }
  }
}

/**
 * Cells, resumes and alerts are dashed, and tagged where there is room. Findings have a triangle,
 * and checkpoints only a diamond on the axis.
 */
export function drawMarks(
  { chart: { ctx, bbox }, ...pen }: Pen,
  marks: PlacedMark[],
  font: string,
  ink: string,
): void {
  const unit = devicePixelRatio;
  const [bottom, right] = [bbox.top + bbox.height, bbox.left + bbox.width];
  Object.assign(ctx, {
    font: `${10 * unit}px ${font}`,
    textAlign: 'left',
    textBaseline: 'bottom',
    lineWidth: unit,
  });
  ctx.setLineDash([3 * unit, 3 * unit]);
  let free = Infinity;
  // From the right, so that of cells that began together the last, which trained, is named.
  for (const { kind, tag, x: value } of [...marks].reverse()) {
    const x = Math.round(pen.x(value)) + (unit % 2) / 2;
    if (kind === 'checkpoint') {
      const reach = 4 * unit;
      ctx.fillStyle = PALETTE[2];
      ctx.beginPath();
      ctx.moveTo(x - reach, bottom);
      ctx.lineTo(x, bottom - reach);
      ctx.lineTo(x + reach, bottom);
      ctx.lineTo(x, bottom + reach);
      ctx.fill();
      continue;
    }
    ctx.strokeStyle = kind === 'finding' || kind === 'alert' ? `${ALERT}90` : MARK_INK;
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bottom);
    ctx.stroke();
    if (kind === 'finding') {
      ctx.fillStyle = ALERT;
      ctx.beginPath();
      ctx.moveTo(x, bottom - 4 * unit);
      ctx.lineTo(x + 5 * unit, bottom + 4 * unit);
      ctx.lineTo(x - 5 * unit, bottom + 4 * unit);
      ctx.fill();
    } else if (tag) {
      const width = ctx.measureText(tag).width;
      const left = Math.min(x - unit, right + 14 * unit - width);
      if (left + width + 4 * unit > free) continue;
      ctx.fillStyle = ink;
      ctx.fillText(tag, left, bbox.top - unit);
      free = left;
    }
  }
}
