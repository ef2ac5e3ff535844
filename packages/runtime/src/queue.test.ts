import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { silentLog } from './log.ts';
import { WorkQueue } from './queue.ts';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** A queue whose runs last until the test ends them. */
function manualQueue(options = {}) {
  const started = [];
  const pending = new Map();
  const stop = new AbortController();
  const queue = new WorkQueue({
    name: 'test',
    concurrency: 1,
    log: silentLog,
    run: (key) => {
      started.push(key);
      return new Promise((resolve, reject) => pending.set(key, { resolve, reject }));
    },
    ...options,
  });
  const end = async (key, result?) => {
    await tick();
    if (result instanceof Error) pending.get(key).reject(result);
    else pending.get(key).resolve(result);
    await tick();
  };
  return { queue, started, end, stop, stopped: queue.run(stop.signal) };
}
const tick = (ms = 0) => jest.advanceTimersByTimeAsync(ms);

test('a key waits once, and additions during its run cause one more', async () => {
  const { queue, started, end } = manualQueue({ concurrency: 4 });
  for (let i = 0; i < 3; i++) queue.add('a');
  await tick();
  expect(started).toEqual(['a']);
  await end('a');
  await end('a');
  expect(started).toEqual(['a', 'a']);
});

test('an urgent key overtakes the backlog, within the concurrency', async () => {
  const { queue, started, end } = manualQueue();
  for (const key of ['a', 'b', 'c']) queue.add(key);
  queue.add('c', { urgent: true });
  queue.add('c');
  await end('a');
  expect(started).toEqual(['a', 'c']);
  await end('c');
  await end('b');
  expect(started).toEqual(['a', 'c', 'b']);
});

test('failures back off, an addition bypasses the wait, and success resets it', async () => {
  const { queue, started, end } = manualQueue();
  queue.add('a');
  await end('a', new Error('fault'));
  await tick(750);
  await end('a', 'retry');
  await tick(1199);
  expect(started).toHaveLength(2);
  queue.add('a');
  await end('a');
  await tick(600_000);
  expect(started).toHaveLength(3);
  queue.add('a');
  await end('a', 'retry');
  await tick(750);
  expect(started).toHaveLength(5);
});

test('a run that hangs frees its slot but keeps its key', async () => {
  const { queue, started, end } = manualQueue({ timeoutMs: 1000 });
  for (const key of ['a', 'b', 'a']) queue.add(key);
  await tick(1000);
  await end('b');
  expect(started).toEqual(['a', 'b']);
  await end('a');
  expect(started).toEqual(['a', 'b', 'a']);
});

test('a delay of years is not taken for none', async () => {
  const { queue, started, end } = manualQueue();
  queue.add('a');
  await end('a', { afterMs: 1e12 });
  await tick(60_000);
  expect(started).toEqual(['a']);
});

test('stopping waits for the runs under way and starts no more', async () => {
  const { queue, started, end, stop, stopped } = manualQueue();
  const onStopped = jest.fn();
  void stopped.then(onStopped);
  queue.add('a');
  queue.add('b');
  stop.abort();
  await tick(1000);
  expect(onStopped).not.toHaveBeenCalled();
  await end('a');
  expect(onStopped).toHaveBeenCalled();
  expect(started).toEqual(['a']);
});
