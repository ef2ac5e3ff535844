import { beforeEach, describe, expect, test } from '@jest/globals';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { openStore } from './open-store.ts';
import { PageRoll } from './page-roll.ts';
import { MemoryCard } from './testing/memory-card.ts';
import { change, liveSecrets, noise, outcomes, put, times, typical } from './testing/mutations.ts';

const merge = (path) => put(path, { k: 'v' }, { merge: true });

describe.each(['softhsm', 'pico'])('a page that another program removes from a %s', (kind) => {
  let card, roll, store, page, secrets;
  const notice = async () => {
    if (kind === 'pico') store = await openStore((card = card.clone()), { roll });
    else await store.rescan();
  };
  beforeEach(async () => {
    [card, roll] = [new MemoryCard(kind), new PageRoll()];
    store = await openStore(card, { roll });
    await store.write([put('lost', { k: noise(4000) })]);
    secrets = liveSecrets(store);
    page = card.objects.pop();
    await notice();
  });

  test('makes its secrets unknown, not absent', async () => {
    expect(store.status().damage).toEqual([{ label: page.label, message: expect.stringContaining('gone') }]);
    expect(await outcomes(store, merge('lost'))).toEqual(['UNKNOWN_STATE']);
  });

  test('keeps its chunks through other writes, and counts again if it is put back', async () => {
    await store.write([put('other', { k: 'v' })]);
    card.objects.push(page);
    await notice();
    expect(liveSecrets(store)).toMatchObject(secrets);
    expect(store.status().damage).toEqual([]);
  });

  test('is given up once a person accepts the loss', async () => {
    await store.acceptDamage();
    expect(store.status().damage).toEqual([]);
    expect(await outcomes(store, merge('lost'))).toEqual(['changed']);
  });

  test('is not expected of a token that was initialised again', async () => {
    expect((await openStore(new MemoryCard(kind), { roll })).status().damage).toEqual([]);
  });
});

describe('a page that was removed while nothing had the token open', () => {
  let card, page;
  const reopen = () => openStore((card = card.clone()));
  beforeEach(async () => {
    card = new MemoryCard();
    await (await reopen()).write(times(40, typical));
    page = card.objects.shift();
  });

  test('shows in the count of paths, unless it is the newest and holds only new ones', async () => {
    const pages = [page, ...card.objects];
    expect(pages.length).toBeGreaterThan(3);
    for (const removed of pages.slice(0, -1)) {
      card.objects = pages.filter((each) => each !== removed);
      expect((await reopen()).status().damage).toMatchObject([{ message: expect.stringContaining('gone') }]);
    }
  });

  test('shows when it is the newest, and holds paths that older pages counted', async () => {
    card.objects.push(page);
    await (await reopen()).write([typical(0, 1)]);
    card.objects.pop();
    expect(await outcomes(await reopen(), merge('new'))).toEqual(['UNKNOWN_STATE']);
  });

  test('is not made up for by new paths, and counts again if it is put back', async () => {
    await (await reopen()).write([...times(60, (index) => typical(100 + index)), change('delete', 'a')]);
    expect((await reopen()).status().damage).toHaveLength(1);
    card.objects.push(page);
    expect((await reopen()).status().damage).toEqual([]);
  });

  test('is given up for good once a person accepts the loss', async () => {
    await (await reopen()).acceptDamage();
    expect(await outcomes(await reopen(), merge('new'))).toEqual(['changed']);
    expect((await reopen()).status().damage).toEqual([]);
  });
});

test('a replaced page that another program removes is no loss', async () => {
  let card = new MemoryCard('softhsm');
  const first = await openStore(card);
  await first.write([put('db', { k: 'old' })]);
  card.mishaps.set(card.mutatingCalls + 2, 'before');
  await expect(first.write([put('db', { k: 'new' })])).rejects.toThrow();
  const store = await openStore((card = card.clone()));
  card.objects.shift();
  await store.rescan();
  expect([liveSecrets(store), store.status().damage]).toEqual([{ db: { k: 'new' } }, []]);
});

test('a page that OpenSC hides behind other objects is unknown, and keeps its chunks', async () => {
  let card = new MemoryCard();
  await (await openStore(card)).write([put('hidden', { k: noise(4000) })]);
  const ours = [...card.objects];
  const others = times(120, (index) => ({ label: `${index}`, application: 'other', value: noise(1) }));
  card.objects.splice(-1, 0, ...others);
  const store = await openStore((card = card.clone()));
  expect(store.status().damage).toMatchObject([{ message: expect.stringContaining('OpenSC') }]);
  expect(await outcomes(store, merge('hidden'))).toEqual(['UNKNOWN_STATE']);

  card.objects = card.objects.filter(({ application }) => application !== 'other');
  expect(card.objects).toEqual(ours);
  expect((await openStore(card.clone())).status().damage).toEqual([]);
});

describe('plain objects that are renamed in place', () => {
  let card, store;
  beforeEach(async () => {
    const secrets = times(10, (index) =>
      plainObjects(`app-${index}`, { data: { user: 'u', password: 'p' } }),
    );
    card = new MemoryCard('softhsm').add(...secrets.flat());
    store = await openStore(card);
    for (const object of card.objects) object.label = object.label.replace('app-8', 'saved');
  });

  test('are all noticed together, within one rescan for every four objects', async () => {
    card.calls = [];
    for (let rescan = 0; rescan < 4; rescan++) await store.rescan();
    expect(card.calls).not.toContain('readData');
    await store.rescan();
    expect(liveSecrets(store).saved).toEqual({ user: 'u', password: 'p' });
    expect(store.secrets.has('app-8')).toBe(false);
  });

  test('are not destroyed by a write to their old path', async () => {
    await store.write([put('app-8', { k: 'v' })]);
    expect(liveSecrets(await openStore(card.clone()))).toMatchObject({
      saved: { user: 'u', password: 'p' },
      'app-8': { k: 'v' },
    });
  });
});
