import { expect, test } from '@jest/globals';
import { generateValue } from './generate-value.ts';

test('makes 32 letters and digits by default, different each time', () => {
  expect(generateValue()).toMatch(/^[A-Za-z0-9]{32}$/);
  expect(generateValue()).not.toBe(generateValue());
});

test('gives a repeated character no extra weight', () => {
  const count = generateValue(4096, 'aaaaaaab').replaceAll('b', '').length;
  expect(Math.abs(count - 2048)).toBeLessThan(300);
});

test('never splits a character', () => {
  expect(generateValue(8, '🔑🔒')).toMatch(/^[🔑🔒]{8}$/u);
});

test.each([0, -1, 1.5, Number.NaN, 4097])('refuses the length %d', (length) => {
  expect(() => generateValue(length)).toThrow('from 1 to 4096');
});

test('refuses an alphabet that leaves nothing to chance', () => {
  expect(() => generateValue(8, 'aa')).toThrow('two different');
});
