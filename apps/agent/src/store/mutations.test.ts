import { beforeEach, describe, expect, test } from '@jest/globals';
import { Mutation } from '@hsm/protocol/secret';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { openStore } from './open-store.ts';
import { MemoryCard } from './testing/memory-card.ts';
import { change, liveSecrets, noise, outcomes, put, times, toData } from './testing/mutations.ts';

let card, store, clock;
const reopen = async () => (store = await openStore((card = card.clone()), { now: () => clock }));
const write = (...mutations) => outcomes(store, ...mutations);
const current = (path) => store.secrets.get(path).current;
const at = (value) => ({ expect: { $case: 'expectVersion', value } });
const ABSENT = { expect: { $case: 'expectAbsent', value: true } };
const copy = (path, entry, conditions = {}) =>
  Mutation.create({ path, ...conditions, change: { $case: 'copy', value: { path, ...entry } } });

beforeEach(async () => {
  card = new MemoryCard('softhsm');
  clock = 1_800_000_000_000;
  await reopen();
});

async function addPlain(path, secret) {
  card.add(...plainObjects(path, secret));
  await store.rescan();
}

describe('put', () => {
  test('replaces, merges and removes keys, and keeps metadata unless given some', async () => {
    await write(put('db', { a: '1', b: '2' }, { metadata: { description: 'Orders' } }));
    await write(put('db', { b: '3', c: '4' }, { merge: true, removeKeys: ['a'] }));
    expect(liveSecrets(store)).toEqual({ db: { b: '3', c: '4' } });
    await write(put('db', { d: '5' }));
    await reopen();
    expect(liveSecrets(store)).toEqual({ db: { d: '5' } });
    expect(current('db').metadata.description).toBe('Orders');
  });

  test('deletes the secret with its last key', async () => {
    await write(put('db', { a: '1' }), put('db', {}, { merge: true, removeKeys: ['a'] }));
    expect(current('db').deleted).toBe(true);
  });

  test.each([
    ['an empty value', { k: '' }],
    ['every byte', { k: Buffer.from(times(256, (byte) => byte)) }],
    ['1 MiB', { k: noise(1024 * 1024) }],
    ['500 keys', Object.fromEntries(times(500, (index) => [`key-${index}`, noise(40, index)]))],
    [
      'keys named as JavaScript properties',
      Object.fromEntries([
        ['__proto__', 'a'],
        ['constructor', 'b'],
      ]),
    ],
  ])('stores %s', async (_, values) => {
    expect(await write(put('db', values))).toEqual(['changed']);
    await reopen();
    const hex = (data) => [...data].map(([key, value]) => [key, value.toString('hex')]);
    expect(hex(current('db').data)).toEqual(hex(toData(values)));
  });

  test('touches nothing when the token already holds it', async () => {
    await write(put('db', { a: '1', b: '2' }), put('gone', { a: '1' }), change('delete', 'gone'));
    await addPlain('old', { data: { k: 'v' }, metadata: { labels: { 'sync.version': '3' } } });
    const before = card.mutatingCalls;
    const repeats = [
      put('db', { b: '2', a: '1' }),
      put('db', { a: '1' }, { merge: true }),
      put('old', { k: 'v' }, { metadata: {} }),
      change('delete', 'gone'),
      change('delete', 'never'),
    ];
    expect(new Set(await write(...repeats))).toEqual(new Set(['unchanged']));
    expect(card.mutatingCalls).toBe(before);
  });

  test.each([
    ['a bad path', put('a//b', { k: 'v' }), 'INVALID'],
    ['a long path', put('a'.repeat(254), { k: 'v' }), 'INVALID'],
    ['a bad key', put('db', { 'a/b': 'v' }), 'INVALID'],
    ['no keys', put('db', {}), 'INVALID'],
    ['no change', Mutation.create({ path: 'db' }), 'INVALID'],
    ['a replace that removes keys', put('db', { k: 'v' }, { removeKeys: ['a'] }), 'INVALID'],
    ['a key both written and removed', put('db', { a: 'v' }, { merge: true, removeKeys: ['a'] }), 'INVALID'],
    [
      'a version out of range',
      put('db', { k: 'v' }, { supersedes: [{ clock: 2 ** 53 - 1, writer: 1 }] }),
      'INVALID',
    ],
    ['a merge past 1 MiB', put('db', { k: noise(1024 * 1024) }, { merge: true }), 'TOO_LARGE'],
    ['huge metadata', put('db', { k: 'v' }, { metadata: { description: 'x'.repeat(300_000) } }), 'TOO_LARGE'],
    ['removing an absent key', put('db', {}, { merge: true, removeKeys: ['b'] }), 'NOT_FOUND'],
    ['a rollback with nothing before', change('rollback', 'db'), 'NOT_FOUND'],
    ['an unexpected version', put('db', { k: 'v' }, at({ clock: 1, writer: 1 })), 'VERSION_CONFLICT'],
    ['an unexpected secret', put('db', { k: 'v' }, ABSENT), 'VERSION_CONFLICT'],
    ['dropping a live secret', change('dropTombstone', 'db'), 'VERSION_CONFLICT'],
  ])('refuses %s, and applies the rest of the batch', async (_, mutation, reason) => {
    await write(put('db', { a: '1' }));
    expect(await write(mutation, put('other', { k: 'v' }))).toEqual([reason, 'changed']);
    expect(liveSecrets(store)).toEqual({ db: { a: '1' }, other: { k: 'v' } });
  });

  test('restores names that only another tool could have stored', async () => {
    const odd = { '\uFEFFkey': 'v' };
    const results = await write(put('My Café', odd, { restore: true }), put('', odd, { restore: true }));
    expect(results).toEqual(['changed', 'INVALID']);
    expect(liveSecrets(await openStore(card.clone()))).toEqual({ 'My Café': odd });
  });

  test('lets one of two writers with the same expected version win', async () => {
    await write(put('db', { a: '1' }, ABSENT));
    const expected = at(current('db').version);
    const results = await Promise.all(['2', '3'].map((a) => write(put('db', { a }, expected))));
    expect(results).toEqual([['changed'], ['VERSION_CONFLICT']]);
  });

  test('leaves the identity of other paths alone, and shows no name or value on the token', async () => {
    await write(put('orders', { password: 'hunter2' }), put('billing', { keystore: 'hunter2'.repeat(900) }));
    const held = store.secrets.get('billing');
    await write(put('orders', { password: 'hunter3' }));
    expect(store.secrets.get('billing')).toBe(held);
    const visible = card.objects.map(({ label, application, value }) => label + application + value).join();
    expect(visible).not.toMatch(/orders|billing|password|keystore|hunter/);
  });
});

describe('versions', () => {
  test('rise across a delete, a dropped tombstone and a clock that goes back', async () => {
    const clocks = [];
    for (const mutation of [put('db', { a: '1' }), change('delete', 'db'), put('db', { a: '1' })]) {
      await write(mutation);
      clocks.push(current('db').version.clock);
      if (current('db').deleted) expect(await write(change('dropTombstone', 'db'))).toEqual(['changed']);
      clock -= 1000;
      await reopen();
    }
    expect(clocks[1]).toBeGreaterThan(clocks[0]);
    expect(clocks[2]).toBeGreaterThan(clocks[1]);
  });

  test.each([
    [{ 'sync.version': '1757000001' }, 1757000001],
    [
      { 'sync.version': '0', 'sync.deleted': 'true', 'sync.timestamp': '2026-07-05T10:00:00Z' },
      1783245600000,
    ],
  ])("outrank the predecessor's %j on a machine with no clock", async (labels, highest) => {
    clock = 0;
    await addPlain('db', { data: labels['sync.deleted'] ? {} : { k: 'v' }, metadata: { labels } });
    await write(put('db', { k: 'new' }));
    expect(current('db').version.clock).toBeGreaterThan(highest);
    expect(current('db').metadata.labels.size).toBe(0);
  });

  test('descend from their parent and from what they supersede', async () => {
    await write(put('db', { a: '1' }), put('db', { a: '2' }));
    const parent = current('db').version;
    const supersedes = [
      { clock: 0, writer: 0 },
      { clock: clock + 500, writer: 7 },
    ];
    expect(await write(put('db', {}, { merge: true, supersedes }))).toEqual(['changed']);
    await reopen();
    expect(current('db').version).toEqual({ clock: clock + 501, writer: parent.writer });
    expect(current('db').ancestors).toEqual([...supersedes, parent]);
    expect(store.secrets.get('db').previous.data).toEqual(toData({ a: '1' }));
    expect(await write(put('db', {}, { merge: true, supersedes }))).toEqual(['unchanged']);
  });

  test('a delete that supersedes a version held elsewhere leaves a tombstone', async () => {
    await write(change('delete', 'db', { supersedes: [{ clock: 5, writer: 7 }] }));
    expect(current('db')).toMatchObject({ deleted: true, ancestors: [{ clock: 5, writer: 7 }] });
  });

  test.each([10, 1200, 5000])(
    'a rollback of %i bytes is a new version, and a delete ends it',
    async (size) => {
      await write(put('db', { a: noise(size, 1) }));
      await write(put('db', { a: noise(size, 2) }));
      const bad = current('db');
      await write(change('rollback', 'db'));
      await reopen();
      expect(current('db').data).toEqual(toData({ a: noise(size, 1) }));
      expect(current('db').version.clock).toBeGreaterThan(bad.version.clock);
      expect(store.secrets.get('db').previous.data).toEqual(bad.data);
      await write(change('delete', 'db'));
      expect(await write(change('rollback', 'db'))).toEqual(['NOT_FOUND']);
      expect(card.objects.map(({ value }) => value.length < 100)).toEqual([true]);
    },
  );
});

describe('copy', () => {
  const entry = (clock, a, writer = 7) => ({
    version: { clock, writer },
    ancestors: [{ clock: 1, writer: 3 }],
    data: toData({ a }),
    metadata: { labels: new Map([['sync.source', 'A']]) },
  });

  test('stores an entry as it is, and only ever a newer one', async () => {
    const copies = [entry(10, '1'), entry(10, '1'), entry(20, '2'), entry(15, '3'), entry(20, '4')];
    expect(await write(...copies.map((each) => copy('db', each)))).toEqual([
      'changed',
      'unchanged',
      'changed',
      'VERSION_CONFLICT',
      'VERSION_CONFLICT',
    ]);
    await reopen();
    expect(current('db')).toMatchObject(entry(20, '2'));
    expect(store.secrets.get('db').previous.version.clock).toBe(10);
  });

  test('stores a tombstone, which keeps an older copy out until it is dropped', async () => {
    await write(copy('db', { version: { clock: 20, writer: 7 }, deleted: true }));
    expect(await write(copy('db', entry(10, '1')))).toEqual(['VERSION_CONFLICT']);
    await write(change('dropTombstone', 'db'));
    expect(await write(copy('db', entry(10, '1'), ABSENT))).toEqual(['changed']);
  });

  test('replaces plain objects whatever their counter, since it restarts after a delete', async () => {
    await addPlain('db', { data: { a: 'old' }, metadata: { labels: { 'sync.version': '3' } } });
    expect(await write(copy('db', entry(1, 'new', 0), at({ clock: 3, writer: 0 })))).toEqual(['changed']);
    expect(liveSecrets(await reopen())).toEqual({ db: { a: 'new' } });
  });

  test('refuses an entry with no version, or with neither keys nor a tombstone', async () => {
    const results = await write(
      copy('db', { data: toData({ a: '1' }) }),
      copy('db', { version: { clock: 1 } }),
    );
    expect(results).toEqual(['INVALID', 'INVALID']);
  });
});

describe('beside plain objects', () => {
  const plainLabels = () =>
    card.objects.map(({ label }) => label).filter((label) => !label.startsWith('hsm1:'));

  test.each([put('db', { password: 'new' }), change('delete', 'db')])(
    'a write to db never touches db-prod or db/nested',
    async (mutation) => {
      for (const path of ['db', 'db-prod', 'db/nested']) await addPlain(path, { data: { password: path } });
      await write(mutation);
      expect(plainLabels()).toEqual(['db-prod/password', 'db/nested/password']);
    },
  );

  test('a merge keeps the other keys, and the plain version can be rolled back to', async () => {
    const data = Object.fromEntries(times(200, (index) => [`key-${index}`, 'old']));
    await addPlain('db', { data, metadata: { description: 'Orders' } });
    await write(put('db', { 'key-0': 'new' }, { merge: true }));
    expect(plainLabels()).toEqual([]);
    expect(liveSecrets(store).db).toEqual({ ...data, 'key-0': 'new' });
    await write(change('rollback', 'db'));
    expect(liveSecrets(await reopen()).db).toEqual(data);
    expect(current('db').metadata.description).toBe('Orders');
  });

  test('one written later under a sealed path is reported and kept, even if equal to an old one', async () => {
    await addPlain('db', { data: { password: 'old' } });
    await write(put('db', { password: 'new' }));
    await addPlain('db', { data: { password: 'old' } });
    expect(liveSecrets(store)).toEqual({ db: { password: 'new' } });
    expect(store.status().warnings).toEqual([expect.stringMatching(/"db" is sealed.*ignored/)]);
    await write(change('delete', 'db'));
    expect(await write(change('dropTombstone', 'db'))).toEqual(['unchanged']);
    expect(plainLabels()).toEqual(['db/password']);
    expect(liveSecrets(await reopen())).toEqual({});
  });

  test("another application's object is read and outranked, never destroyed", async () => {
    card.add({ label: 'vpn/psk', application: 'vpn-client', value: Buffer.from('old') });
    expect(liveSecrets(await reopen())).toEqual({ vpn: { psk: 'old' } });
    await write(change('delete', 'vpn'));
    expect(await write(change('dropTombstone', 'vpn'))).toEqual(['unchanged']);
    expect(plainLabels()).toEqual(['vpn/psk']);
    expect(liveSecrets(await reopen())).toEqual({});
    expect(store.status().warnings).toEqual([expect.stringContaining("another application's")]);
  });

  test('a secret with broken metadata can be replaced, not merged into', async () => {
    await addPlain('db', { data: { a: '1' }, metadata: '{' });
    expect(await write(put('db', { b: '2' }, { merge: true }))).toEqual(['UNKNOWN_STATE']);
    expect(await write(put('db', { a: '1' }))).toEqual(['changed']);
    expect([liveSecrets(store), plainLabels()]).toEqual([{ db: { a: '1' } }, []]);
  });

  test("the predecessor's tombstone can be dropped", async () => {
    await addPlain('db', { metadata: { labels: { 'sync.deleted': 'true' } } });
    expect(await write(change('dropTombstone', 'db'))).toEqual(['changed']);
    expect([store.secrets.size, plainLabels()]).toEqual([0, []]);
  });

  test('a rescan reads only what is new, and never writes or logs in', async () => {
    await write(put('sealed', { k: 'v' }));
    await addPlain('db', { data: { a: '1' } });
    const held = store.secrets.get('db');
    card.calls = [];
    await store.rescan();
    await addPlain('other', { data: { a: '1' } });
    expect(card.calls).toEqual(['findData', 'readLabels', 'findData', 'readData', 'readLabels']);
    expect(store.secrets.get('db')).toBe(held);
  });
});
