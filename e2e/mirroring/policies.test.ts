import { eventually } from '@hsm/testkit/eventually';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { drive, type Mirrored } from './testing/mirrored.ts';

let sandbox: Sandbox;
let hsm: Mirrored;

const written = (value: string, version: number, day: number, labels = {}) => ({
  data: { a: value },
  metadata: {
    description: value,
    labels: { 'sync.version': `${version}`, 'sync.timestamp': `2026-07-0${day}T00:00:00Z`, ...labels },
  },
});
const tombstone = (day: number) => ({ ...written('', 0, day, { 'sync.deleted': 'true' }), data: {} });
const stale = {
  outvoted: written('old', 2, 1),
  deleted: written('old', 7, 1),
  recreated: written('old', 7, 1),
  seconds: { data: { a: 'old' }, metadata: { labels: { 'sync.version': '1757000001' } } },
  'copied-late': written('old', 2, 9, { 'sync.source': 'another' }),
  everywhere: written('same', 1, 1),
};
const newest = {
  outvoted: written('new', 3, 2),
  deleted: tombstone(2),
  recreated: written('new', 1, 3),
  seconds: written('new', 3, 2),
  'copied-late': written('new', 3, 2),
  everywhere: written('same', 1, 1),
  'by-hand': { data: { a: 'new' } },
  'third-only': written('new', 1, 1),
};
const LIVE = ['outvoted', 'recreated', 'seconds', 'copied-late', 'by-hand'];

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 3,
    device: { mirroring: { policy: 'None', primaryNode: 'node-1' } },
    prepare: (token, node) => token.writePlain(node === 3 ? newest : stale),
  });
  hsm = await drive(sandbox);
});
afterAll(() => sandbox?.stop());

async function usePolicy(policy: string, settings = {}) {
  await sandbox.applyDevice({ mirroring: { policy, primaryNode: 'node-1', syncInterval: 2, ...settings } });
  await eventually(async () => (await hsm.mirror()).policy === policy);
}
const nodesOf = ({ tokens }: { tokens: string[] }) => tokens.map(hsm.numberOf).toSorted((a, b) => a - b);
const replace = (path: string, value: string) => hsm.api.replaceSecret(path, { data: { a: value } });

test("None serves the newest of the predecessor's copies, reports the rest and copies nothing", async () => {
  const objects = async () => new Set(await hsm.node(1).token.readObjects());
  const before = await objects();
  await hsm.api.syncMirrors({ force: true });

  for (const path of LIVE) expect(await hsm.served(path)).toEqual({ a: 'new' });
  await expect(hsm.served('deleted')).rejects.toMatchObject({ code: 'secret_not_found' });
  const differing = (await hsm.mirror()).differences.map(({ path }) => path);
  expect(differing).toEqual([...LIVE, 'deleted', 'third-only'].toSorted());
  expect(await objects()).toEqual(before);
});

test('under None a write reaches the tokens that have the path, and no other', async () => {
  expect(nodesOf(await replace('everywhere', 'changed'))).toEqual([1, 2, 3]);
  expect(nodesOf(await replace('third-only', 'changed'))).toEqual([3]);
  expect(nodesOf(await replace('fresh', 'made'))).toEqual([1]);
  expect(nodesOf(await hsm.api.deleteSecret('everywhere'))).toEqual([1, 2, 3]);
});

test('targetNodes limits where copies go', async () => {
  await usePolicy('Active', { targetNodes: ['node-3'] });
  await hsm.expectStates('outvoted', 'current behind current');
  await hsm.api.syncMirrors();
  expect(await hsm.states('fresh')).toBe('current missing current');
  expect(nodesOf(await replace('targeted', 'made'))).toEqual([1, 3]);
});

test("the predecessor's tokens converge on the right copy, with its metadata", async () => {
  await usePolicy('ReadOnly');
  await eventually(async () => expect((await hsm.mirror()).differences).toEqual([]));

  for (const number of [1, 2]) {
    const held = await hsm.onToken(number);
    expect(held).toMatchObject(Object.fromEntries(LIVE.map((path) => [path, { a: 'new' }])));
    expect(held).not.toHaveProperty('deleted');
  }
  expect((await hsm.api.describeSecret('outvoted')).metadata.description).toBe('new');
  expect((await hsm.node(3).token.readObjects()).map(({ label }) => label)).toContain('outvoted/a');
});

test('a hand edit changes no version, yet reaches the Secret and the mirrors', async () => {
  await hsm.deliver('by-hand');
  await hsm.expectDelivered('by-hand', { a: 'new' });
  await hsm.node(3).token.writePlain({ 'by-hand': { data: { a: 'edited' } } });

  await hsm.expectDelivered('by-hand', { a: 'edited' });
  await hsm.expectStates('by-hand', 'current current current');
  await hsm.expectReason('by-hand', 'Synced');
  expect(await hsm.onToken(2)).toMatchObject({ 'by-hand': { a: 'edited' } });
  expect(nodesOf(await replace('by-hand', 'sealed'))).toEqual([1, 2, 3]);
});

test('ReadOnly reads from a follower but writes only through the primary', async () => {
  await hsm.plugOnly(2, 3);
  expect(await hsm.served('outvoted')).toEqual({ a: 'new' });
  await expect(replace('outvoted', 'refused')).rejects.toThrow(/ReadOnly/);
});

test('with autoFailover off, Secrets wait for the primary', async () => {
  await usePolicy('Active', { autoFailover: false });
  await hsm.expectReason('by-hand', 'DeviceUnavailable');
  await expect(replace('by-hand', 'refused')).rejects.toThrow(/autoFailover/);
  expect(await hsm.delivered('by-hand')).toEqual({ a: 'sealed' });

  await hsm.plugOnly(1, 2, 3);
  await hsm.expectReason('by-hand', 'Synced');
});
