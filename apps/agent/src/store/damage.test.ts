import { beforeEach, describe, expect, test } from '@jest/globals';
import { Mutation } from '@hsm/protocol/secret';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { CardError } from '../card/card.ts';
import { openStore } from './open-store.ts';
import { MemoryCard } from './testing/memory-card.ts';
import { change, liveSecrets, noise, outcomes, put } from './testing/mutations.ts';

let card, store, lost, page, chunk;
const reopen = async () => (store = await openStore((card = card.clone())));
const write = (...mutations) => outcomes(store, ...mutations);
const find = (label) => card.objects.find((object) => object.label === label);
const copyOf = (entry) => Mutation.create({ path: entry.path, change: { $case: 'copy', value: entry } });

// One page holds `lost` and `large`, whose chunks are the only ones; another holds `kept`.
beforeEach(async () => {
  card = new MemoryCard().add(...plainObjects('plain', { data: { k: 'v' } }));
  await reopen();
  await write(put('lost', { k: noise(700) }), put('large', { k: noise(4000) }));
  [, chunk, , , page] = card.objects.map(({ label }) => label);
  lost = store.secrets.get('lost').current;
  await write(put('kept', { k: noise(1200) }));
});

describe.each([
  ['cannot be read', () => undefined],
  ['is corrupt', (value) => Buffer.from(value).fill(0, 40, 44)],
  ['is cut short', (value) => value.subarray(0, 9)],
])('a page that %s', (_, spoil) => {
  let original;
  beforeEach(async () => {
    original = find(page).value;
    find(page).value = spoil(original);
    await reopen();
  });

  test('is reported, and the rest is served', () => {
    expect(store.status()).toMatchObject({ damage: [{ label: page }], readOnlyReason: '' });
    expect(Object.keys(liveSecrets(store)).toSorted()).toEqual(['kept', 'plain']);
  });

  test('makes a path that is not found unknown, not absent', async () => {
    const absent = { expect: { $case: 'expectAbsent', value: true } };
    const guesses = [
      put('lost', { k: 'v' }, { merge: true }),
      put('lost', { k: 'v' }, absent),
      change('rollback', 'lost'),
    ];
    expect(new Set(await write(...guesses))).toEqual(new Set(['UNKNOWN_STATE']));
    expect(await write(change('delete', 'lost'), change('dropTombstone', 'lost'))).toEqual([
      'changed',
      'unchanged',
    ]);
  });

  test('is kept with its chunks through other writes, and counts again if it comes back', async () => {
    await write(put('kept', { k: 'new' }, { merge: true }), put('lost', { k: 'newer' }));
    find(page).value = original;
    expect(liveSecrets(await reopen())).toMatchObject({
      lost: { k: 'newer' },
      large: { k: noise(4000).toString('latin1') },
    });
    expect(store.status().damage).toEqual([]);
  });

  test('outranks an older copy that was stored meanwhile', async () => {
    await write(
      copyOf({ ...lost, version: { clock: 1, writer: 1 }, data: new Map([['k', Buffer.from('stale')]]) }),
    );
    find(page).value = original;
    expect((await reopen()).secrets.get('lost').current).toEqual(lost);
  });

  test('is set aside, not destroyed, once a person accepts the loss', async () => {
    expect(await write(copyOf(lost))).toEqual(['changed']);
    await store.acceptDamage();
    await write(put('new', { k: 'v' }));
    expect((await reopen()).status()).toMatchObject({
      damage: [],
      warnings: [expect.stringContaining('set aside')],
    });
    expect(find(page.replace('hsm1', 'hsm0'))).toBeDefined();
    expect(find(chunk)).toBeUndefined();
    expect(store.secrets.get('lost').current).toEqual(lost);
  });
});

test('a page that fails to read once is not damage', async () => {
  card = card.clone();
  const readData = card.readData.bind(card);
  card.readData = async (handles) => {
    card.readData = readData;
    return (await readData(handles)).map((object) => ({ ...object, value: undefined }));
  };
  const opened = await openStore(card);
  expect([opened.status().damage, liveSecrets(opened)]).toEqual([[], liveSecrets(store)]);
});

test('a replaced page that can be neither read nor destroyed stays harmless through later writes', async () => {
  card.mishaps.set(card.mutatingCalls + 2, 'inside');
  await expect(write(put('lost', { k: '0' }))).rejects.toThrow(CardError);
  for (const k of ['1', '2', '3']) {
    await reopen();
    expect(await write(put('lost', { k }))).toEqual(['changed']);
  }
  expect(find(page).value).toBeUndefined();
  expect((await reopen()).status()).toMatchObject({
    damage: [],
    warnings: [expect.stringContaining('set aside')],
  });
});

test.each([
  ['damaged', () => (find(chunk).value = undefined)],
  ['missing', () => card.objects.splice(card.objects.indexOf(find(chunk)), 1)],
])('a %s chunk spoils only its own secret, which a copy repairs', async (_, spoil) => {
  const { current } = store.secrets.get('large');
  spoil();
  await reopen();
  expect(store.secrets.get('large')).toMatchObject({
    fault: expect.stringContaining('damaged'),
    current: { data: new Map() },
  });
  expect(store.status()).toMatchObject({
    damage: [],
    warnings: [expect.stringContaining('"large" cannot be served')],
  });
  expect(await write(put('large', { b: '1' }, { merge: true }), copyOf(current))).toEqual([
    'UNKNOWN_STATE',
    'changed',
  ]);
  expect((await reopen()).secrets.get('large')).toEqual({ current, plain: false });
});

describe.each([
  ['a page of a newer format', /format 2; upgrade/, () => (find(page).label = page.replace('hsm1', 'hsm2'))],
  ['pages and no key', /key .* is missing/, () => (card.keys = [])],
  [
    'pages and another key',
    /key .* is missing/,
    async () => {
      card.keys = [];
      await card.generateKey('hsm-secrets-operator', Buffer.from('other'));
    },
  ],
  ['no ECDH', /cannot do ECDH/, () => (card.profile = { ...card.profile, ecdh: false })],
])('a token with %s', (_, reason, spoil) => {
  test('is read, says why it cannot be written, and is never touched', async () => {
    await spoil();
    await reopen();
    expect(store.status().readOnlyReason).toMatch(reason);
    expect(store.status().damage).not.toEqual([]);
    expect(liveSecrets(store).plain).toEqual({ k: 'v' });
    await store.acceptDamage();
    expect(await write(put('new', { k: 'v' }), change('delete', 'plain'))).toEqual([
      'READ_ONLY',
      'READ_ONLY',
    ]);
    expect(card.mutatingCalls).toBe(0);
  });
});

test('a key that is deleted while the store is open stops the next write', async () => {
  card.keys = [];
  expect(await write(put('new', { k: 'v' }))).toEqual(['READ_ONLY']);
});

test('a token that will not make a key refuses the write with its reason', async () => {
  card = new MemoryCard();
  card.generateKey = () => Promise.reject(new CardError('generateKey', 'CKR_CURVE_NOT_SUPPORTED'));
  const [{ outcome }] = await (await openStore(card)).write([put('new', { k: 'v' })]);
  expect(outcome.value).toEqual({
    reason: 'REFUSAL_READ_ONLY',
    message: expect.stringContaining('CKR_CURVE_NOT_SUPPORTED'),
  });
});

test('a write that the card silently loses is not acknowledged, served or trusted later', async () => {
  const before = liveSecrets(store);
  card.mishaps.set(card.mutatingCalls + 1, 'dropped');
  await expect(write(put('lost', { k: 'new' }))).rejects.toThrow('did not keep it');
  expect(liveSecrets(store)).toEqual(before);
  expect(liveSecrets(await openStore(card))).toEqual(before);
});
