import { EventEmitter, on } from 'node:events';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Informer } from './informer.ts';
import { intentChanged } from './intent.ts';
import { KubeError } from './kube/error.ts';
import { configMaps } from './kube/kinds.ts';
import { silentLog } from './log.ts';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

const object = (name, revision, metadata = {}) => ({
  metadata: { name, uid: name, resourceVersion: String(revision), ...metadata },
});

/** An informer on a scripted server, which can order events in ways that a real one does only by chance. */
async function scripted(items, revision) {
  const stream = new EventEmitter();
  const server = { items, revision, lists: 0, watchedFrom: [] };
  const kube = {
    async *pages() {
      server.lists++;
      for (const item of server.items) yield { items: [item], resourceVersion: String(server.revision) };
    },
    async *watch(_kind, _selection, from) {
      server.watchedFrom.push(from);
      for await (const [event] of on(stream, 'event')) yield event;
    },
  };
  const informer = new Informer(kube, configMaps, silentLog);
  await informer.start(new AbortController().signal);
  const changes = [];
  informer.onChange((key, current) => changes.push(`${key}@${current?.metadata.resourceVersion ?? 'gone'}`));
  const emit = async (name, payload) => {
    stream.emit(name, payload);
    await jest.advanceTimersByTimeAsync(3000);
  };
  return {
    informer,
    server,
    changes,
    send: (type, item) => emit('event', { type, object: item }),
    fail: (error) => emit('error', error),
  };
}

test('a broken watch resumes from the last bookmark without a list', async () => {
  const { server, send, fail } = await scripted([object('a', 1)], 5);
  await send('BOOKMARK', object('', 9));
  await fail(new Error('reset'));
  expect(server).toMatchObject({ lists: 1, watchedFrom: ['5', '9'] });
});

test('an expired revision relists, and reports only what differs, after the swap', async () => {
  const { informer, server, changes, fail } = await scripted(
    [object('same', 1), object('gone', 2), object('new', 3)],
    5,
  );
  const keysSeen = new Set();
  informer.onChange(() => keysSeen.add([...informer.keys()].join()));
  Object.assign(server, { items: [object('same', 1), object('new', 7), object('added', 8)], revision: 9 });
  await fail(new KubeError('WATCH', '/', 410, {}));
  expect(changes).toEqual(['gone@gone', 'new@7', 'added@8']);
  expect([...keysSeen]).toEqual(['same,new,added']);
});

test('a remembered write is not undone by older events, and does not revive a deleted object', async () => {
  const { informer, changes, send } = await scripted([object('a', 1)], 5);
  informer.remember(object('a', 8));
  await send('MODIFIED', object('a', 7));
  await send('MODIFIED', object('a', 8));
  await send('DELETED', object('a', 10));
  informer.remember(object('a', 9));
  expect(changes).toEqual(['a@8', 'a@gone']);
});

test('indexes follow changes, and a listener that throws stops nothing', async () => {
  const { informer, send } = await scripted([object('a', 1, { labels: { team: 'x' } })], 5);
  informer.onChange(() => {
    throw new Error('fault');
  });
  const byTeam = informer.index((item) => [item.metadata.labels.team]);
  await send('ADDED', object('b', 6, { labels: { team: 'x' } }));
  await send('MODIFIED', object('a', 7, { labels: { team: 'y' } }));
  expect([byTeam('x'), byTeam('y')]).toEqual([['b'], ['a']]);
});

test.each([
  [{ generation: 2 }, true],
  [{ uid: 'other' }, true],
  [{ labels: { a: 'b' } }, true],
  [{ annotations: { a: 'b' } }, true],
  [{ deletionTimestamp: 'now' }, true],
  [{}, false],
])('a change of %j needs a reconcile: %s', (metadata, expected) => {
  expect(intentChanged({ ...object('a', 2, metadata), status: { changed: true } }, object('a', 1))).toBe(
    expected,
  );
});
