import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { withinMemory } from './within-memory.ts';

const ofSize = (bytes) => [{ data: new Map([['key', Buffer.alloc(bytes)]]) }];

test('large writes take turns, and a small one passes them', async () => {
  const answered = Promise.withResolvers();
  let started = 0;
  const write = () => {
    started++;
    return answered.promise;
  };
  const large = Array.from({ length: 10 }, () => withinMemory(ofSize(2 ** 20), write));
  expect(await withinMemory(ofSize(100), () => Promise.resolve('written'))).toBe('written');
  await setImmediate();
  expect(started).toBe(4);

  answered.resolve();
  await Promise.all(large);
  expect(started).toBe(10);
});
