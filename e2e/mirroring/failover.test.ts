import { hsmPools, poolName } from '@hsm/api/resources/hsm-pool';
import { eventually } from '@hsm/testkit/eventually';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { drive, type Mirrored, type Values } from './testing/mirrored.ts';

let sandbox: Sandbox;
let hsm: Mirrored;

beforeAll(async () => {
  const device = { mirroring: { policy: 'Active', primaryNode: 'node-1' } };
  sandbox = await startSandbox({ nodes: 3, replicas: 2, device });
  hsm = await drive(sandbox);
});
afterAll(() => sandbox?.stop());
beforeEach(() => hsm.plugOnly(1, 2, 3));

const merge = (path: string, data: Values) => hsm.api.mergeSecret(path, { data });
const replace = (path: string, data: Values) => hsm.api.replaceSecret(path, { data });

async function storeAndDeliver(path: string, data: Values, spec = {}) {
  await replace(path, data);
  await hsm.deliver(path, spec);
  await hsm.expectDelivered(path, data);
}

/** Swaps two tokens while no operator runs, so that none knows what the first holds. */
async function swapUnseen(out: number, into: number) {
  await Promise.all(sandbox.operators.map(({ process }) => process.stop()));
  await hsm.node(out).unplug();
  await hsm.node(out).agent.restart();
  await hsm.node(into).plug();
  await Promise.all(sandbox.operators.map(({ process }) => process.start()));
  await hsm.sees(into);
}

test('a write reaches every token, and the next serves when the first goes', async () => {
  const written = await hsm.api.replaceSecret('all', { data: { a: '1' }, metadata: { description: 'Kept' } });
  expect(written).toMatchObject({ tokens: expect.arrayContaining([1, 2, 3].map(hsm.serial)), missed: [] });
  await hsm.deliver('all');
  await eventually(async () =>
    expect(await hsm.status('all')).toMatchObject({ primaryDevice: hsm.serial(1) }),
  );

  await hsm.node(1).unplug();
  // Before anyone has noticed.
  expect(await merge('all', { b: '2' })).toMatchObject({ missed: [{ token: hsm.serial(1) }] });
  await hsm.expectDelivered('all', { a: '1', b: '2' });
  expect((await hsm.status('all'))?.primaryDevice).not.toBe(hsm.serial(1));
  expect((await hsm.api.describeSecret('all')).metadata.description).toBe('Kept');
});

test('what one token of three took wins when the others return, deletes included', async () => {
  await storeAndDeliver('outvoted', { a: 'old' });
  await storeAndDeliver('deleted', { a: 'old' }, { sourceDeletionPolicy: 'Delete' });
  await hsm.plugOnly(3);
  expect((await replace('outvoted', { a: 'new' })).tokens).toEqual([hsm.serial(3)]);
  await hsm.api.deleteSecret('deleted');

  await hsm.plugOnly(1, 2, 3);
  await eventually(async () => (await hsm.mirror()).differing === 0);
  await hsm.expectDelivered('outvoted', { a: 'new' });
  await eventually(async () => (await hsm.delivered('deleted')) === undefined);
  for (const number of [1, 2, 3]) {
    expect(await hsm.onToken(number)).toMatchObject({ outvoted: { a: 'new' } });
    expect(await hsm.onToken(number)).not.toHaveProperty('deleted');
  }
});

test('writers merging through different replicas lose no key, even as the first token catches up', async () => {
  await replace('shared', { first: 'x' });
  await hsm.plugOnly(2, 3);
  await merge('shared', { second: 'x' });
  await hsm.plugOnly(1, 2, 3);

  const keys = Array.from({ length: 40 }, (_, index) => `key-${index}`);
  await Promise.all(
    keys.map((key, index) => hsm.replicas[index % 2]!.mergeSecret('shared', { data: { [key]: 'x' } })),
  );
  await hsm.expectStates('shared', 'current current current');
  expect(Object.keys(await hsm.served('shared')).toSorted()).toEqual(['first', 'second', ...keys].toSorted());
});

test('a rollback finds the previous version although the first token skipped it', async () => {
  await replace('undone', { a: '1' });
  await hsm.plugOnly(2, 3);
  await replace('undone', { a: '2' });
  await replace('undone', { a: '3' });
  await hsm.plugOnly(1, 2, 3);
  await hsm.expectStates('undone', 'current current current');

  await hsm.api.rollback('undone');
  expect(await hsm.served('undone')).toEqual({ a: '2' });
});

describe('when only a stale token is left', () => {
  test('Secrets keep their newer value, also across a restart, until a person accepts the older', async () => {
    await storeAndDeliver('stale', { a: 'old' });
    await storeAndDeliver('gone', { a: 'old' }, { sourceDeletionPolicy: 'Delete' });
    await hsm.plugOnly(1);
    await merge('stale', { a: 'new' });
    await hsm.api.deleteSecret('gone');
    await hsm.expectDelivered('stale', { a: 'new' });
    await eventually(async () => (await hsm.delivered('gone')) === undefined);

    const expectHeld = async (number: number) => {
      await hsm.expectReason('stale', 'DeviceStale');
      await expect(merge('stale', { b: 'x' })).rejects.toThrow(
        `mirror resolve stale --keep ${hsm.serial(number)}`,
      );
      await expect(hsm.served('stale')).rejects.toThrow(/newest version/);
      await expect(hsm.served('gone')).rejects.toThrow();
      expect(await hsm.delivered('stale')).toEqual({ a: 'new' });
      expect(await hsm.delivered('gone')).toBeUndefined();
    };
    await hsm.plugOnly(2);
    await expectHeld(2);
    await hsm.api.syncMirrors();
    expect(await hsm.onToken(2)).not.toHaveProperty('gone');

    await swapUnseen(2, 3);
    await hsm.expectReason('gone', 'DeviceStale');
    await expectHeld(3);

    await sandbox.hsm(['mirror', 'resolve', 'stale', '--keep', hsm.serial(3)]);
    await hsm.expectDelivered('stale', { a: 'old' });
    await hsm.plugOnly(1, 2, 3);
    await hsm.expectStates('stale', 'current current current');
    expect(await hsm.served('stale')).toEqual({ a: 'old' });
    expect(await hsm.delivered('gone')).toBeUndefined();
  });

  test('a write or delete that changes nothing on it still outranks what an unseen token has', async () => {
    await replace('put-back', { a: 'first' });
    await replace('deleted-again', { a: 'first' });
    await hsm.api.deleteSecret('deleted-again');
    await hsm.plugOnly(1);
    for (const path of ['put-back', 'deleted-again', 'never-copied']) await replace(path, { a: 'second' });

    await swapUnseen(1, 2);
    await eventually(() => replace('put-back', { a: 'first' }));
    for (const path of ['deleted-again', 'never-copied']) await hsm.api.deleteSecret(path);

    await hsm.plugOnly(1, 2, 3);
    expect(await hsm.served('put-back')).toEqual({ a: 'first' });
    for (const path of ['deleted-again', 'never-copied']) {
      await expect(hsm.served(path)).rejects.toMatchObject({ code: 'secret_not_found' });
    }
    for (const path of ['put-back', 'deleted-again', 'never-copied'])
      await hsm.api.keepCopy(path, hsm.serial(2));
  });

  test('replacing the secret keeps the absent version as a conflict until a person chooses', async () => {
    await storeAndDeliver('apart', { a: 'base' });
    await hsm.plugOnly(1);
    await replace('apart', { a: 'on one' });
    await hsm.plugOnly(2);
    await replace('apart', { a: 'on two' });

    await hsm.plugOnly(1, 2, 3);
    await hsm.expectStates('apart', 'conflicting current current');
    expect(await merge('apart', { b: 'later' })).toMatchObject({ missed: [{ token: hsm.serial(1) }] });
    await hsm.api.syncMirrors();
    await hsm.expectDelivered('apart', { a: 'on two', b: 'later' });
    expect(await hsm.status('apart')).toMatchObject({ syncConflict: true });
    const loser = await sandbox.hsm(['get', 'apart', '--from-token', hsm.serial(1), '--key', 'a']);
    expect(loser.stdout).toBe('on one\n');

    await hsm.api.keepCopy('apart', hsm.serial(1));
    await hsm.expectStates('apart', 'current current current');
    await hsm.expectDelivered('apart', { a: 'on one' });
    await eventually(async () => !(await hsm.status('apart'))?.syncConflict);
  });
});

test('a tombstone is dropped only once every known token has it', async () => {
  const pool = { namespace: sandbox.namespace, name: poolName(sandbox.device.name) };
  const hasTombstone = async () => {
    await hsm.api.syncMirrors();
    return hsm.api.history('dropped').then(
      ({ versions }) => versions[0]?.deleted,
      () => false,
    );
  };
  await replace('dropped', { a: '1' });
  await sandbox.kube.patch(hsmPools, pool, { spec: { gracePeriod: '0s' } });
  await hsm.plugOnly(1, 2);
  await hsm.api.deleteSecret('dropped');
  await eventually(async () => (await hsm.mirror()).errors.length > 0);
  expect(await hasTombstone()).toBe(true);

  await hsm.plugOnly(1, 2, 3);
  await eventually(async () => !(await hasTombstone()));
  await expect(hsm.served('dropped')).rejects.toMatchObject({ code: 'secret_not_found' });
  expect(await hsm.onToken(3)).not.toHaveProperty('dropped');
});

test('what only a forgotten token has comes back by import alone', async () => {
  await replace('revived', { a: 'deleted meanwhile' });
  await replace('rotated', { a: 'old' });
  await hsm.plugOnly(1);
  await replace('rescued', { a: 'only here' });
  await hsm.plugOnly(2, 3);
  await hsm.api.actOnToken(hsm.serial(1), 'forget');
  await eventually(async () => expect((await replace('rotated', { a: 'new' })).missed).toEqual([]));
  await hsm.api.deleteSecret('revived');
  await eventually(async () => {
    await hsm.api.syncMirrors();
    await expect(hsm.api.history('revived')).rejects.toThrow();
  });

  await hsm.node(1).plug();
  await eventually(() => hsm.api.actOnToken(hsm.serial(1), 'approve'));
  await hsm.sees(1, 2, 3);
  await hsm.expectStates('rotated', 'current current current');
  await hsm.api.syncMirrors();
  expect((await hsm.mirror()).differences.map(({ path }) => path)).toEqual(['rescued', 'revived']);
  await expect(hsm.served('revived')).rejects.toMatchObject({ code: 'secret_not_found' });
  expect(await hsm.onToken(2)).not.toHaveProperty('rescued');

  await hsm.api.keepCopy('rescued', hsm.serial(1));
  expect(await hsm.onToken(2)).toMatchObject({ rescued: { a: 'only here' } });
});
