import { expect, test } from '@jest/globals';
import { RescanWishes } from './rescan-wishes.ts';

test('the shortest wish holds until its last requester withdraws, and never goes under 2 s', () => {
  const wishes = new RescanWishes();
  wishes.set('slow', 300);
  expect(wishes.seconds).toBe(300);
  expect([wishes.set('a', 1), wishes.set('b', 1), wishes.set('a', undefined)]).toEqual([true, false, false]);
  expect(wishes.seconds).toBe(2);
  wishes.set('b', 45);
  expect(wishes.seconds).toBe(45);
});
