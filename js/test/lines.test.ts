import { expect, test } from 'vitest';

import { align, nearest, passes } from '../src/charts/lines';

const line = (x: number[], y: number[] = x) => ({ label: '', colour: '', x, y });

test('steps that start again are a second line, and the first is faint', () => {
  const drawn = passes(line([0, 1, 2, 3, 2, 3, 4]));
  expect(drawn.map(({ x, faint }) => [x, faint])).toEqual([
    [[0, 1, 2, 3], true],
    [[2, 3, 4], false],
  ]);
});

test('steps in no order are sorted with their values', () => {
  const [{ x, y }] = passes(line([3, 2, 1], [30, 20, 10]));
  expect([x, y]).toEqual([
    [1, 2, 3],
    [10, 20, 30],
  ]);
});

test('aligning keeps repeated steps, and tells a gap from an absent step', () => {
  expect(align([line([0, 0, 2], [1, 99, NaN]), line([1, 2], [5, 6])], (y) => y || null)).toEqual([
    [0, 0, 1, 2],
    [1, 99, undefined, null],
    [undefined, undefined, 5, 6],
  ]);
});

test('the cursor finds the nearest point', () => {
  expect([-5, 4, 6, 99].map((x) => nearest(line([0, 10, 20]), x))).toEqual([0, 0, 1, 2]);
});
