import { expect, test } from '@jest/globals';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { CardError } from '../../card/card.ts';
import { openStore } from '../open-store.ts';
import { MemoryCard } from '../testing/memory-card.ts';
import { change, liveSecrets, noise, outcomeOf, put, times, typical } from '../testing/mutations.ts';
import { seal } from './seal.ts';
import { unseal } from './unseal.ts';

const labels = (card) => card.objects.map(({ label }) => label).filter((label) => !label.startsWith('hsm1:'));
const entries = (store) => new Map([...store.secrets].map(([path, { current }]) => [path, current]));

test('sealing keeps every entry exactly, and leaves what is broken or not ours', async () => {
  const card = new MemoryCard().add(
    ...plainObjects('db', {
      data: { user: 'app' },
      metadata: { labels: { 'sync.version': '3', team: 'a' } },
    }),
    ...plainObjects('by hand', { data: { 'odd key': 'v' } }),
    ...plainObjects('gone', { metadata: { labels: { 'sync.deleted': 'true' } } }),
    ...plainObjects('keyless', { metadata: {} }),
    ...plainObjects('broken', { data: { k: 'v' }, metadata: '{' }),
    { label: 'vpn/psk', application: 'vpn-client', value: Buffer.from('v') },
  );
  const store = await openStore(card);
  const before = entries(store);
  const results = await seal(store);
  expect([...results].filter(([, result]) => outcomeOf(result) !== 'changed').map(([path]) => path)).toEqual([
    'broken',
  ]);
  expect(labels(card)).toEqual(['broken/k', 'broken/_metadata', 'vpn/psk']);
  expect(entries(await openStore(card.clone()))).toEqual(before);
});

test("unsealing leaves only the predecessor's layout, at the same version", async () => {
  const card = new MemoryCard();
  const store = await openStore(card);
  await store.write([put('db', { user: 'old' }), put('gone', { k: 'v' })]);
  await store.write([
    put('db', { user: 'app' }, { metadata: { description: 'Orders' } }),
    put('team/tls', { data: noise(4032) }),
    change('delete', 'gone'),
  ]);
  const before = liveSecrets(store);
  const { clock } = store.secrets.get('db').current.version;
  expect(await unseal(store, { now: Date.parse('2027-01-02T03:04:05.5Z') })).toEqual({
    kind: 'unsealed',
    secrets: 2,
    objects: 4,
  });
  expect(card.objects.map(({ label }) => label).toSorted()).toEqual([
    'db/_metadata',
    'db/user',
    'team/tls',
    'team/tls/_metadata',
  ]);
  expect(JSON.parse(card.objects.find(({ label }) => label === 'db/_metadata').value)).toEqual({
    description: 'Orders',
    labels: { 'sync.version': String(clock), 'sync.timestamp': '2027-01-02T03:04:06Z' },
  });
  expect(liveSecrets(await openStore(card.clone()))).toEqual(before);
});

test.each([
  ['an empty value', [put('a', { k: '' })], /"a\/k" is empty/],
  ['a large value', [put('a', { k: noise(4033) })], /"a\/k" is over 4032 bytes/],
  ['a long label', [put('a'.repeat(250), { k: 'v' })], /label of over 254 bytes/],
  ['too many objects', times(30, typical), /room for 120/],
  ['more than the predecessor reads', times(26, typical), /reads only 100/],
  ['a key named as metadata', [put('a', { _metadata: 'v' })], /"a" would not read back/],
  ['labels that clash', [put('a', { b: '1' }), put('a/b', { data: '2' })], /would not read back/],
])('unsealing refuses %s before it changes anything', async (_, mutations, problem) => {
  const card = new MemoryCard();
  const store = await openStore(card);
  await store.write(mutations);
  const before = card.mutatingCalls;
  expect((await unseal(store)).problems.join()).toMatch(problem);
  expect(card.mutatingCalls).toBe(before);
});

test('unsealing refuses to bring a deleted secret back from objects that were written since', async () => {
  const card = new MemoryCard('softhsm');
  const store = await openStore(card);
  await store.write([put('a', { k: 'v' }), change('delete', 'a')]);
  card.add(...plainObjects('a', { data: { k: 'v' } }));
  expect((await unseal(store)).kind).toBe('refused');
});

test.each([3, 4, 5, 6, 7, 8, 9])(
  'an unseal that was cut inside its call %i is finished by another',
  async (call) => {
    let card = new MemoryCard();
    const store = await openStore(card);
    await store.write([put('a', { k: noise(3000) })]);
    const before = liveSecrets(store);
    card.mishaps.set(card.mutatingCalls + call, 'inside');
    await expect(unseal(store)).rejects.toThrow();
    const reopened = await openStore((card = card.clone()));
    expect(reopened.status().damage).toEqual([]);
    expect((await unseal(reopened)).kind).toBe('unsealed');
    expect(liveSecrets(reopened)).toEqual(before);
    expect(card.objects.filter(({ label, value }) => label.startsWith('hsm') && value)).toEqual([]);
  },
);

test.each([
  ['refuses', () => Promise.reject(new CardError('rename', 'CKR_FUNCTION_NOT_SUPPORTED'))],
  ['only pretends', () => Promise.resolve()],
])('a token that %s to rename objects is unsealed too', async (_, rename) => {
  const card = Object.assign(new MemoryCard(), { rename });
  const store = await openStore(card);
  await store.write([put('a', { k: 'v' })]);
  await unseal(store);
  expect(card.objects.map(({ label }) => label)).toEqual(['a/_metadata', 'a/k']);
});

test('unsealing refuses a path whose metadata would pass for a page', async () => {
  const store = await openStore(new MemoryCard().add(...plainObjects('hsm2:a', { data: { k: 'v' } })));
  await seal(store);
  expect((await unseal(store)).problems).toEqual([expect.stringContaining('label of a page')]);
});

test('plain objects that outlive a cut seal are reported, and the next write removes them', async () => {
  let card = new MemoryCard().add(...plainObjects('db', { data: { k: 'v' } }));
  card.mishaps.set(3, 'before');
  await expect(seal(await openStore(card))).rejects.toThrow();
  const store = await openStore((card = card.clone()));
  expect(store.status().warnings).toEqual([expect.stringContaining('"db" still has its old plain objects')]);
  await seal(store);
  expect([labels(card), store.status().warnings]).toEqual([[], []]);
});
