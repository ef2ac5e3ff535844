import { expect, test } from '@jest/globals';
import { duration, durationMs } from './duration.ts';

test.each([
  ['5m0s', 300_000],
  ['1h30m', 5_400_000],
  ['1.5s', 1500],
  ['250ms', 250],
])('%s is %d ms', (text, expected) => {
  expect(durationMs(duration.parse(text))).toBe(expected);
});

test.each(['', '5', '5d', '-1s'])('%j is refused', (text) => {
  expect(duration.safeParse(text).success).toBe(false);
});
