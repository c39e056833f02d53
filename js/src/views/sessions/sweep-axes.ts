/** A column of the table of sessions as an axis of a plot. */
import { formatNumber, formatTicks } from '../../format';
import { order, parsed } from './rows';

// Up to so many distinct values each get a tick. Of more categories, only some do.
const MOST_TICKS = 8;
const MOST_CATEGORIES = 16;
const MOST_CHARACTERS = 14;
// Values that span this factor, as learning rates do, get a logarithmic axis.
const WIDE_SPAN = 50;

export interface SweepAxis {
  /** Each row's place. One without a finite value lies below all others, at a tick of its own. */
  places: number[];
  ticks: number[];
  labels: string[];
  range: [number, number];
  isLogarithmic: boolean;
}

const cut = (text: string) =>
  text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS - 1)}…` : text;

function roundTicks(low: number, high: number): number[] {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 4));
  const gap = decade * ([1, 2, 5].find((n) => (high - low) / (n * decade) <= 6) ?? 10);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, n) => (first + n) * gap);
}

export function sweepAxis(cells: (string | null | undefined)[], isSetting: boolean): SweepAxis {
  const isKnown = (cell?: string | null): cell is string =>
    cell != null && !['NaN', 'Infinity', '-Infinity'].includes(cell);
  const distinct = [...new Set(cells.filter(isKnown))].sort((a, b) => order(parsed(a), parsed(b)));
  const numbers = distinct.map(Number);
  const isNumeric = distinct.every((text) => typeof parsed(text) !== 'string');
  const [least, most] = [numbers[0], numbers[numbers.length - 1]];
  const isLogarithmic = isNumeric && least > 0 && most / least >= WIDE_SPAN;
  const place = (text: string) =>
    !isNumeric ? distinct.indexOf(text) : isLogarithmic ? Math.log10(Number(text)) : Number(text);
  const [low, high] = distinct.length ? [place(distinct[0]), place(distinct.at(-1) ?? '')] : [0, 0];

  let ticks: number[], labels: string[];
  if (!isNumeric || low === high || (isSetting && distinct.length <= MOST_TICKS)) {
    const marked = distinct.filter(
      (_, n) => n % Math.ceil(distinct.length / MOST_CATEGORIES) === 0,
    );
    ticks = marked.map(place);
    labels = isNumeric ? formatTicks(marked.map(Number)) : marked.map(cut);
  } else if (isLogarithmic) {
    ticks = roundTicks(low, high).filter((tick) => Math.abs(tick - Math.round(tick)) < 1e-9);
    labels = ticks.map((tick) => formatNumber(10 ** Math.round(tick)));
  } else {
    ticks = roundTicks(low, high);
    labels = formatTicks(ticks);
  }

  const span = high - low || Math.abs(high) || 1;
  const unknown = [
    ...new Set(cells.filter((cell) => !isKnown(cell)).map((cell) => cell ?? 'none')),
  ];
  const below = (text: string) => low - 0.14 * span * (1 + unknown.indexOf(text));
  return {
    places: cells.map((cell) => (isKnown(cell) ? place(cell) : below(cell ?? 'none'))),
    ticks: [...unknown.map(below).reverse(), ...ticks],
    labels: [...[...unknown].reverse(), ...labels],
    range: [low - span * (0.05 + 0.14 * unknown.length), high + 0.05 * span],
    isLogarithmic,
  };
}
