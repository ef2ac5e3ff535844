import { expect, test } from '@jest/globals';
import { Metadata } from '@hsm/protocol/secret';
import * as fc from 'fast-check';
import { openStore } from './open-store.ts';
import {
  decodePage,
  decodeRevision,
  encodeEntry,
  encodePage,
  PAGE_CAPACITY,
  weigh,
} from './sealed/page-codec.ts';
import { PageKey } from './sealed/page-key.ts';
import { identify } from './stored-object.ts';
import { neitherOldNorNew } from './testing/cut-scenarios.ts';
import { MemoryCard } from './testing/memory-card.ts';
import { change, liveSecrets, noise, outcomes, put, toData } from './testing/mutations.ts';

const SEED = 20_270_102;

const path = fc.constantFrom('db', 'db-prod', 'db/prod', 'a', 'b', 'c', 'd', 'e', 'f', 'x'.repeat(253));
const key = fc.constantFrom('user', 'password', 'data', 'constructor', '_metadata');
const size = fc.oneof(fc.nat(60), fc.integer({ min: 700, max: 1900 }), fc.nat(20_000));
const value = fc.tuple(size, fc.nat(3)).map(([bytes, seed]) => noise(bytes, seed).toString('latin1'));
const values = fc.array(fc.tuple(key, value), { minLength: 1, maxLength: 3 }).map(Object.fromEntries);
const operation = fc.oneof(
  { weight: 5, arbitrary: fc.record({ kind: fc.constantFrom('replace', 'merge'), path, values }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('removeKey'), path, key }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom('delete', 'dropTombstone'), path }) },
);
const mishap = fc.tuple(
  fc.integer({ min: 1, max: 12 }),
  fc.constantFrom('before', 'after', 'inside', 'dropped', 'torn'),
);
const batch = fc.record({
  operations: fc.array(operation, { minLength: 1, maxLength: 5 }),
  mishap: fc.option(mishap, { freq: 2 }),
});

function toMutation({ kind, path, values, key }) {
  if (kind === 'removeKey') return put(path, {}, { merge: true, removeKeys: [key] });
  if (!values) return change(kind, path);
  const bytes = Object.entries(values).map(([name, text]) => [name, Buffer.from(text, 'latin1')]);
  return put(path, Object.fromEntries(bytes), { merge: kind === 'merge' });
}

/** What the operation does to a plain map. */
function applyTo(secrets, { kind, path, values, key }) {
  if (kind === 'dropTombstone') return secrets;
  const { [path]: old, ...rest } = secrets;
  const kept = Object.entries(old ?? {}).filter(
    ([name]) => kind === 'merge' || (kind === 'removeKey' && name !== key),
  );
  const data = { ...Object.fromEntries(kept), ...values };
  return Object.keys(data).length > 0 ? { ...rest, [path]: data } : rest;
}

test.each(['softhsm', 'pico', 'smartcard-hsm'])('a %s behaves as a map, through cuts and restarts', (kind) =>
  fc.assert(
    fc.asyncProperty(fc.array(batch, { minLength: 5, maxLength: 40, size: 'max' }), async (batches) => {
      let card = new MemoryCard(kind);
      // A clock that stands still shows whether versions rise of their own accord.
      const open = () => openStore((card = card.clone()), { now: () => 1 });
      let store = await open();
      let model = {};
      const highest = new Map();
      for (const { operations, mishap } of batches) {
        // Which of two changes to one path a cut left is not something that a map can tell.
        const distinct = [...new Map(operations.map((each) => [each.path, each])).values()];
        const run = mishap ? distinct : operations;
        if (mishap) card.mishaps.set(card.mutatingCalls + mishap[0], mishap[1]);
        const results = await outcomes(store, ...run.map(toMutation)).catch((error) => {
          if (!mishap) throw error;
        });
        const wanted = run.filter((_, index) => results?.[index] !== 'NO_ROOM').reduce(applyTo, model);
        if (results) expect(liveSecrets(store)).toEqual(wanted);
        if (mishap) store = await open();
        expect(neitherOldNorNew(liveSecrets(store), results ? wanted : model, wanted)).toEqual([]);
        expect(store.status().damage).toEqual([]);

        const now = liveSecrets(store);
        for (const [name, { current }] of store.secrets) {
          const changed = neitherOldNorNew(
            { [name]: now[name] },
            { [name]: model[name] },
            { [name]: model[name] },
          );
          expect(current.version.clock).toBeGreaterThanOrEqual((highest.get(name) ?? 0) + changed.length);
          highest.set(name, current.version.clock);
        }
        model = now;
        expect(card.objects.every((object) => (object.value?.length ?? 0) <= 1900)).toBe(true);
        expect(card.peakObjects).toBeLessThanOrEqual(kind === 'softhsm' ? Infinity : 120);
      }
      expect(liveSecrets(await open())).toEqual(model);
    }),
    { seed: SEED, numRuns: 60 },
  ),
);

test('any entry fits a page and decodes as it was', async () => {
  const version = fc.record(
    { clock: fc.nat({ max: 2 ** 31 - 1 }), writer: fc.nat(70) },
    { noNullPrototype: true },
  );
  const ancestors = fc
    .uniqueArray(version, { selector: ({ writer }) => writer, maxLength: 64, size: 'max' })
    .map((list) => list.toSorted((a, b) => a.writer - b.writer));
  const metadata = {
    description: 'd',
    labels: new Map(),
    format: '',
    dataType: '',
    createdAt: '',
    source: '',
  };
  await fc.assert(
    fc.property(
      path,
      version,
      ancestors,
      values,
      values,
      fc.nat(40),
      (name, at, before, now, old, objects) => {
        const current = { version: at, ancestors: before, deleted: false, data: toData(now), metadata };
        const previous = { ...current, ancestors: [], data: toData(old) };
        const chunks = new Map();
        const entry = encodeEntry(
          { path: name, current, previous, plainDigests: noise(16 * objects) },
          chunks,
        );
        expect(weigh(entry)).toBeLessThanOrEqual(PAGE_CAPACITY);
        const [decoded] = decodePage(encodePage(1, [], [entry])).entries;
        const read = (stored) => ({
          ...decodeRevision(stored, ({ id }) => chunks.get(id.toString('hex'))).revision,
          chunks: undefined,
        });
        expect([read(decoded), read(decoded.previous)]).toEqual([current, previous]);
      },
    ),
    { seed: SEED, numRuns: 200 },
  );
});

test('the page decoder gives a page or nothing for any bytes', async () => {
  const current = {
    version: { clock: 5, writer: 1 },
    ancestors: [],
    data: toData({ k: 'v' }),
    metadata: Metadata.create(),
  };
  const valid = encodePage(
    7,
    ['00'.repeat(8)],
    [encodeEntry({ path: 'a', current, plainDigests: noise(16) }, new Map())],
  );
  const mutated = fc.array(fc.tuple(fc.nat(valid.length - 1), fc.nat(255)), { maxLength: 3 }).map((edits) => {
    const bytes = Buffer.from(valid);
    for (const [at, byte] of edits) bytes[at] = byte;
    return bytes;
  });
  await fc.assert(
    fc.property(fc.oneof(fc.uint8Array({ maxLength: 1900, size: 'max' }), mutated), (bytes) => {
      for (const entry of decodePage(bytes)?.entries ?? []) {
        const { revision } = decodeRevision(entry, () => Buffer.from(bytes));
        expect([...revision.data.values()].every((each) => Buffer.isBuffer(each))).toBe(true);
      }
    }),
    { seed: SEED, numRuns: 5000 },
  );
});

test('a page that differs by one bit, in its value or its id, is damage', () => {
  const pageKey = new PageKey(noise(32));
  const label = `hsm1:${pageKey.tag}${'0'.repeat(16)}/_metadata`;
  const value = pageKey.seal(label, encodePage(1, [], []));
  const kindOf = (object) =>
    identify({ handle: '1', application: '', label, value, ...object }, pageKey).kind;
  expect(kindOf({})).toBe('page');
  expect(kindOf({ label: label.replace('0/', '1/') })).toBe('damaged-page');
  for (let bit = 0; bit < value.length * 8; bit++) {
    const flipped = Buffer.from(value);
    flipped[bit >> 3] ^= 1 << (bit & 7);
    expect(kindOf({ value: flipped })).toBe('damaged-page');
  }
});
