import { expect, test } from 'vitest';

import { sweepAxis } from '../src/views/sessions/sweep-axes';

test('rates that span decades get a logarithmic axis with their own ticks', () => {
  const { places, labels, isLogarithmic } = sweepAxis(['0.1', '0.001', '1e-5'], true);
  expect([places, labels, isLogarithmic]).toEqual([[-1, -3, -5], ['1e-5', '0.001', '0.1'], true]);
});

test('what has no finite value lies below the rest, under its own name', () => {
  const { places, ticks, labels, range } = sweepAxis(['2', null, 'NaN', '4'], false);
  expect(labels.slice(0, 3)).toEqual(['NaN', 'none', '2']);
  expect([places[2], places[1]]).toEqual(ticks.slice(0, 2));
  expect(range[0] < places[2] && places[2] < places[1] && places[1] < 2).toBe(true);
});

test('words are categories in order', () => {
  expect(sweepAxis(['sgd', 'adam', 'sgd'], true)).toMatchObject({
    places: [1, 0, 1],
    labels: ['adam', 'sgd'],
  });
});
