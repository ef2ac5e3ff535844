import { expect, test } from '@jest/globals';
import { digestData } from './digest.ts';

const digest = (data, key = 'key') =>
  digestData(
    Buffer.from(key),
    new Map(Object.entries(data).map(([name, value]) => [name, Buffer.from(String(value))])),
  ).toString('hex');

test('moving the boundary between a key and its value changes the digest', () => {
  expect(digest({ ab: 'c' })).not.toBe(digest({ a: 'bc' }));
});

test('the order of keys does not matter, and the digest key does', () => {
  expect(digest({ a: '1', b: '2' })).toBe(digest({ b: '2', a: '1' }));
  expect(digest({ a: '1' }, 'one')).not.toBe(digest({ a: '1' }, 'two'));
});
