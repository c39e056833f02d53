import { expect, test } from 'vitest';

import cases from '../../tests/data/units.json';
import { formatBytes, formatClock, formatDuration, formatNumber, formatTicks } from '../src/format';

test('sizes and durations read as they do in Python', () => {
  for (const [value, text] of cases.bytes) expect(formatBytes(value as number)).toBe(text);
  for (const [value, text] of cases.seconds) expect(formatDuration(value as number)).toBe(text);
});

test('numbers keep four digits from tiny to huge', () => {
  const values = [0, 1.23456e-7, 0.00123456, 12345.6, 1.5e7, NaN, -Infinity];
  const texts = ['0', '1.235e-7', '0.001235', '12346', '1.5e7', 'NaN', '-Inf'];
  expect(values.map((value) => formatNumber(value))).toEqual(texts);
});

test('neighbouring ticks never read the same', () => {
  expect(formatTicks([0.99991, 0.99992, 0.99993])).toEqual(['0.99991', '0.99992', '0.99993']);
  expect(formatTicks([0, 0.1, 0.30000000000000004])).toEqual(['0', '0.1', '0.3']);
  expect([0.5, 65, 3725].map(formatClock)).toEqual(['0:00.5', '1:05', '1:02:05']);
});
