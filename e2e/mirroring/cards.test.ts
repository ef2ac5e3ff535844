import { eventually } from '@hsm/testkit/eventually';
import { metricTotal } from '@hsm/testkit/metrics';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard, type ModelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { drive, type Mirrored } from './testing/mirrored.ts';

let sandbox: Sandbox<ModelCard>;
let hsm: Mirrored;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 3,
    token: async (folder) => modelCard(await createToken(folder)),
    device: { mirroring: { policy: 'Active', primaryNode: 'node-1', syncInterval: 2 } },
  });
  hsm = await drive(sandbox);
  await replace('first', 'makes the keys');
});
afterAll(() => sandbox?.stop());
beforeEach(() => hsm.plugOnly(1, 2, 3));

const card = (number: number) => sandbox.nodes[number - 1]!.token;
const replace = (path: string, value: string) => hsm.api.replaceSecret(path, { data: { a: value } });
const overviewOf = async (number: number) =>
  (await hsm.api.devices()).devices[0]!.tokens.find(({ serial }) => serial === hsm.serial(number))!;
const agreement = () => eventually(async () => expect((await hsm.mirror()).differences).toEqual([]));

test('a write and a delete that reached one card win over two that return', async () => {
  await replace('outvoted', 'old');
  await replace('deleted', 'old');
  await hsm.plugOnly(3);
  await replace('outvoted', 'new');
  await hsm.api.deleteSecret('deleted');

  await hsm.plugOnly(1, 2);
  await expect(hsm.served('outvoted')).rejects.toThrow(/newest version/);
  await expect(hsm.served('deleted')).rejects.toMatchObject({ code: 'secret_not_found' });

  await hsm.plugOnly(1, 2, 3);
  await agreement();
  expect(await hsm.onToken(1)).toEqual({ first: { a: 'makes the keys' }, outvoted: { a: 'new' } });
});

test.each([
  [1, 1, 'before'],
  [1, 1, 'after'],
  [1, 2, 'inside'],
  [2, 1, 'after'],
  [2, 2, 'inside'],
] as const)(
  'a plug pulled on card %i at call %i (%s) fails no write and leaves no conflict',
  async (number, nth, point) => {
    const value = `${number} ${nth} ${point}`;
    await replace('cut', 'old');
    card(number).cutAt(nth, point);
    expect((await replace('cut', value)).tokens).toContain(hsm.serial(3));
    expect(card(number).isPlugged).toBe(false);

    await hsm.sees(3 - number, 3);
    await hsm.plugOnly(1, 2, 3);
    await agreement();
    expect(await hsm.onToken(number)).toMatchObject({ cut: { a: value } });
  },
);

test('a card that was pulled inside a write catches up, though the path has been written since', async () => {
  await replace('overtaken', 'old');
  card(1).cutAt(1, 'after');
  await replace('overtaken', 'made again on another card');
  await hsm.sees(2, 3);
  await replace('overtaken', 'later');
  await replace('overtaken', 'latest');

  await hsm.plugOnly(1, 2, 3);
  await agreement();
  expect(await hsm.onToken(1)).toMatchObject({ overtaken: { a: 'latest' } });
});

test('a mirror that hides a failed write is not said to hold it, and catches up', async () => {
  card(2).failWrites(1000);
  expect(await replace('hidden', 'new')).toMatchObject({ missed: [{ token: hsm.serial(2) }] });
  card(2).failWrites(0);
  await agreement();
  expect(await hsm.onToken(2)).toMatchObject({ hidden: { a: 'new' } });
});

test('a mirror that hangs delays neither the other mirror nor the Secret', async () => {
  await replace('hung', 'old');
  await hsm.deliver('hung');
  card(2).hang('C_CreateObject');
  const writing = replace('hung', 'new');
  await hsm.expectDelivered('hung', { a: 'new' });
  expect(new Set((await writing).tokens)).toEqual(new Set([1, 3].map(hsm.serial)));

  card(2).resume();
  await hsm.expectStates('hung', 'current current current');
  await agreement();
});

test('when the first card hangs inside a write, the next takes over before that write ends', async () => {
  card(1).resetCounts();
  card(1).hang('C_CreateObject');
  const stalled = replace('stalled', 'late');
  await eventually(() => card(1).counts().C_CreateObject > 0);
  expect(new Set((await replace('meanwhile', 'new')).tokens)).toEqual(new Set([2, 3].map(hsm.serial)));

  card(1).resume();
  await stalled;
  for (const path of ['stalled', 'meanwhile']) await hsm.expectStates(path, 'current current current');
  await agreement();
});

test('nothing is read from or written to cards that agree', async () => {
  const valuesRead = () => metricTotal(sandbox.operators[0]!, /^hsm_secret_reads_total/);
  await agreement();
  await hsm.api.syncMirrors();
  const before = await valuesRead();
  for (const number of [1, 2, 3]) card(number).resetCounts();

  await hsm.api.syncMirrors();
  await eventually(() => [1, 2, 3].every((number) => card(number).counts().C_FindObjectsInit >= 2));
  for (const number of [1, 2, 3]) expect(card(number).counts()).toMatchObject({ valueReads: 0, mutating: 0 });
  expect(await valuesRead()).toBe(before);
});

/** Breaks the page that a write to this path makes on a card. */
async function writeAndBreak(number: number, path: string, before?: () => Promise<unknown>) {
  const labels = async () => new Set((await card(number).readObjects()).map(({ label }) => label));
  const earlier = await labels();
  await replace(path, 'value');
  const [page] = (await labels()).difference(earlier);
  await before?.();
  await card(number).breakObject(page!);
  await hsm.api.actOnToken(hsm.serial(number), 'reindex');
}

test('a damaged page is repaired from the mirrors', async () => {
  await writeAndBreak(1, 'repaired', () => hsm.api.syncMirrors());
  await eventually(async () => (await sandbox.logs()).includes('repaired from its mirrors'));

  expect((await overviewOf(1)).damage).toEqual([]);
  expect(await hsm.onToken(1)).toEqual(await hsm.onToken(2));
});

test('damage that may hide the only copy of a write waits for a person', async () => {
  await hsm.plugOnly(2);
  await writeAndBreak(2, 'only-copy');
  await hsm.plugOnly(1, 2, 3);
  await agreement();
  await hsm.api.syncMirrors();
  expect((await overviewOf(2)).damage).not.toEqual([]);

  await hsm.api.actOnToken(hsm.serial(2), 'accept-damage');
  expect((await overviewOf(2)).damage).toEqual([]);
});
