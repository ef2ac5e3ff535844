import { describe, expect, test } from '@jest/globals';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { openStore } from './open-store.ts';
import { seal } from './plain/seal.ts';
import { MemoryCard } from './testing/memory-card.ts';
import {
  change,
  liveSecrets,
  noise,
  outcomeOf,
  outcomes,
  put,
  times,
  typical,
  typicalPath,
} from './testing/mutations.ts';

async function filled(kind, count) {
  const card = new MemoryCard(kind);
  const store = await openStore(card);
  const results = await outcomes(store, ...times(count, typical));
  return { card, store, stored: results.filter((result) => result === 'changed').length, results };
}

async function mutatingCalls(card, action) {
  const before = card.mutatingCalls;
  await action();
  return card.mutatingCalls - before;
}

function expectWithinPicoLimits(card) {
  expect(card.peakObjects).toBeLessThanOrEqual(120);
  expect(Math.max(...card.objects.map(({ value }) => value.length))).toBeLessThanOrEqual(1900);
  expect(Math.max(...card.objects.map(({ label }) => label.length))).toBeLessThanOrEqual(40);
}

describe('a Pico', () => {
  test('holds 1,000 secrets written in one batch, with one proof', async () => {
    const { card, store, stored } = await filled('pico', 1000);
    expect(stored).toBe(1000);
    expectWithinPicoLimits(card);
    // One proves the key.
    expect(card.calls.filter((call) => call === 'reconnect')).toHaveLength(2);
    expect(liveSecrets(await openStore(card.clone()))).toEqual(liveSecrets(store));
  });

  test('holds 1,000 secrets written one by one, and rotates each', async () => {
    const { card, store } = await filled('pico', 0);
    const calls = [];
    for (const mutation of [...times(1000, typical), ...times(1000, (index) => typical(index, 1))]) {
      calls.push(
        await mutatingCalls(card, async () => expect(await outcomes(store, mutation)).toEqual(['changed'])),
      );
    }
    expectWithinPicoLimits(card);
    // The rest split a page or reclaim room.
    expect(calls.filter((count) => count <= 2).length).toBeGreaterThan(1950);
    expect(Object.keys(liveSecrets(await openStore(card.clone())))).toHaveLength(1000);
  });

  test('holds 1,000 secrets that each have a creation time and a source', async () => {
    const store = await openStore(new MemoryCard());
    const metadata = { createdAt: '2026-06-20T08:00:00Z', source: 'kubectl-hsm' };
    const batch = times(1000, (index) =>
      put(typicalPath(index), Object.fromEntries(typical(index).change.value.data), { metadata }),
    );
    expect(new Set(await outcomes(store, ...batch))).toEqual(new Set(['changed']));
  });

  test.each([10, 100, 1000])(
    'with %i secrets takes 2 mutating calls for an ordinary write',
    async (count) => {
      const { card, store } = await filled('pico', count);
      for (const mutation of [
        typical(3, 1),
        typical(3, 2),
        typical(count),
        change('delete', typicalPath(5)),
      ]) {
        const calls = await mutatingCalls(card, () => store.write([mutation]));
        expect([1, 2]).toContain(calls);
      }
      expect(store.secrets.get(typicalPath(3)).previous.data).toEqual(typical(3, 1).change.value.data);
    },
  );

  test('rotates a 100 KiB keystore again and again, by giving up its previous version', async () => {
    const { card, store } = await filled('pico', 10);
    for (const seed of [1, 2, 3]) {
      expect(await outcomes(store, put('keystore', { jks: noise(100 * 1024, seed) }))).toEqual(['changed']);
    }
    expect(await outcomes(store, change('rollback', 'keystore'))).toEqual(['changed']);
    expectWithinPicoLimits(card);
    const { current } = (await openStore(card.clone())).secrets.get('keystore');
    expect(current.data.get('jks').equals(noise(100 * 1024, 2))).toBe(true);
  });

  test('refuses a secret that cannot fit before it makes a key', async () => {
    const { card, store } = await filled('pico', 0);
    expect(await outcomes(store, put('big', { blob: noise(300_000) }))).toEqual(['NO_ROOM']);
    expect(card.mutatingCalls).toBe(0);
  });

  test('stores the rest of a batch around a secret that cannot fit', async () => {
    const { store } = await filled('pico', 0);
    const results = await outcomes(store, typical(0), put('big', { blob: noise(300_000) }), typical(1));
    expect(results).toEqual(['changed', 'NO_ROOM', 'changed']);
  });
});

describe.each([
  ['pico', 1200],
  ['smartcard-hsm', 340],
  ['yubihsm', 600],
])('a full %s', (kind, atLeast) => {
  test('refuses one more secret, untouched, and says that it is full', async () => {
    const { card, store, stored, results } = await filled(kind, 2000);
    expect(stored).toBeGreaterThanOrEqual(atLeast);
    expect(results.slice(stored)).toEqual(times(2000 - stored, () => 'NO_ROOM'));
    expect(await mutatingCalls(card, () => store.write([typical(5000)]))).toBe(0);
    const { usedBytes, totalBytes } = store.status().room;
    expect(usedBytes / totalBytes).toBeGreaterThan(0.9);
    expect(usedBytes).toBeLessThanOrEqual(totalBytes);
  });

  test('still rotates every secret, grows one to a page, and deletes', async () => {
    const { store, stored } = await filled(kind, 2000);
    expect(await outcomes(store, typical(7, 1))).toEqual(['changed']);
    const rotated = await outcomes(store, ...times(stored, (index) => typical(index, 2)));
    expect(new Set(rotated)).toEqual(new Set(['changed']));
    expect(await outcomes(store, put(typicalPath(1), { pem: noise(1700) }))).toEqual(['changed']);
    expect(await outcomes(store, put(typicalPath(1), { pem: noise(1700, 1) }))).toEqual(['changed']);
    expect(await outcomes(store, change('delete', typicalPath(2)))).toEqual(['changed']);
  });

  test('gives up previous versions before it refuses a secret', async () => {
    const { stored: capacity } = await filled(kind, 2000);
    const half = Math.floor(capacity / 3);
    const { store } = await filled(kind, half);
    await store.write(times(half, (index) => typical(index, 1)));
    expect([...store.secrets.values()].filter(({ previous }) => previous)).toHaveLength(half);
    const results = await outcomes(store, ...times(2000, (index) => typical(half + index)));
    expect(half + results.filter((result) => result === 'changed').length).toBeGreaterThanOrEqual(
      capacity - 5,
    );
  });

  test('has all its room again once every secret and tombstone is gone', async () => {
    const { card, store, stored } = await filled(kind, 2000);
    for (const step of ['delete', 'dropTombstone']) {
      const results = await outcomes(store, ...times(stored, (index) => change(step, typicalPath(index))));
      expect(new Set(results)).toEqual(new Set(['changed']));
    }
    expect(store.secrets.size).toBe(0);
    expect(card.objects.length).toBeLessThanOrEqual(2);
    const refilled = await outcomes(store, ...times(stored, (index) => typical(3000 + index)));
    expect(new Set(refilled)).toEqual(new Set(['changed']));
  });
});

test('room from scattered deletes is gathered for a large secret', async () => {
  const { card, store, stored } = await filled('pico', 2000);
  for (let index = 0; index < stored; index += 4) await store.write([change('delete', typicalPath(index))]);
  const before = liveSecrets(store);
  expect(await outcomes(store, put('keystore', { jks: noise(20_000) }))).toEqual(['changed']);
  expectWithinPicoLimits(card);
  expect(liveSecrets(await openStore(card.clone()))).toMatchObject(before);
});

describe('a Pico full of plain objects', () => {
  const plainToken = (objects) =>
    new MemoryCard().add(...times(objects, (index) => plainObjects(`app-${index}`, { data: { k: 'v' } })[0]));

  test('is sealed through one free slot', async () => {
    const card = plainToken(117);
    const store = await openStore(card);
    const before = liveSecrets(store);
    expect(new Set([...(await seal(store)).values()].map(outcomeOf))).toEqual(new Set(['changed']));
    expect(card.objects.length).toBeLessThan(10);
    expectWithinPicoLimits(card);
    expect(liveSecrets(await openStore(card.clone()))).toEqual(before);
  });

  test('with no slot for the key is told how to make room', async () => {
    const card = plainToken(120);
    const [{ outcome }] = await (await openStore(card)).write([typical(0)]);
    expect(outcome.value.message).toMatch(/no room.*hsm-token backup.*hsm-token seal.*hsm-token restore/);
    expect(card.mutatingCalls).toBe(0);
  });
});

test.each([
  ['softhsm', 200, 111],
  ['softhsm', 1024, 18],
  ['generic', 1024, 562],
])('on a %s token, %i KiB takes %i objects', async (kind, kibibytes, objects) => {
  const { card, store } = await filled(kind, 0);
  await store.write([put('large', { k: noise(kibibytes * 1024) })]);
  expect(card.objects).toHaveLength(objects);
  expect(liveSecrets(await openStore(card.clone()))).toEqual(liveSecrets(store));
});
