import { configMaps } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { type CardSandbox, expectPool, startCardSandbox } from '../testing/card-sandbox.ts';

let sandbox: CardSandbox;

beforeAll(async () => {
  sandbox = await startCardSandbox({ nodes: 2, replicas: 2 });
});
afterAll(() => sandbox?.stop());

const followerApi = async () => sandbox.api(1 - sandbox.operators.indexOf(await sandbox.leader()));

test('a token that returns without its key waits for approval, and gets no data', async () => {
  const [wiped] = await sandbox.replaceCards({ serial: 'A1' });
  await sandbox.applyDevice();
  await sandbox.expectToken(wiped, 'Healthy');
  await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });
  await sandbox.expectToken(wiped, { keyFingerprint: expect.any(String) });

  const [twin] = await sandbox.swapCards({ serial: 'A1' });
  await sandbox.expectToken(twin, { health: 'TokenReplaced', trust: 'Waiting' });
  await expect(sandbox.api().replaceSecret('db', { data: { password: 'x' } })).rejects.toThrow();
  expect(twin.counts().mutating).toBe(0);
  await sandbox.api().actOnToken('A1', 'approve');
  await sandbox.expectToken(twin, 'Healthy');
});

test('a later stranger gets no PIN and no data until it is approved, on any replica, even if the record is lost', async () => {
  const [first, stranger] = await sandbox.replaceCards({}, { node: 1, unplugged: true });
  await sandbox.applyDevice();
  await sandbox.expectToken(first, 'Healthy');
  await expectPool(sandbox, { reportingPods: Array(2).fill({ discoveryStatus: 'completed' }) });
  await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });

  await stranger.plug();
  await sandbox.expectToken(stranger, { health: 'TokenNotApproved', trust: 'Waiting', available: false });
  await sandbox.restartOperators(() => sandbox.kube.delete(configMaps, sandbox.ledgerRef));
  const api = await followerApi();
  await eventually(async () => expect((await api.tokenAvailability()).devices[first.serial]).toBe(true));
  expect(stranger.counts()).toMatchObject({ C_Login: 0, mutating: 0 });

  await eventually(() => api.actOnToken(stranger.serial, 'approve'));
  await sandbox.expectToken(stranger, {
    health: 'Healthy',
    differingPaths: 0,
    keyFingerprint: expect.any(String),
  });

  await api.actOnToken(stranger.serial, 'forget');
  await sandbox.expectToken(stranger, 'TokenForgotten');
  await eventually(async () => expect(await sandbox.entryOf(stranger)).not.toHaveProperty('room'));
  await stranger.unplug();
  await expectPool(sandbox, { phase: 'Ready', aggregatedDevices: [{ serialNumber: first.serial }] });
  await expect(api.actOnToken('NOSUCH', 'approve')).rejects.toThrow(/No token has that serial/);
});

test('with no token at first, the first to appear is approved, and so is one that the spec names', async () => {
  const [first, named] = await sandbox.replaceCards({ unplugged: true }, { node: 1, unplugged: true });
  await sandbox.applyDevice({ approvedTokens: [named.serial] });
  await sandbox.expectCondition('Ready', 'NoToken');
  await expectPool(sandbox, { phase: 'Pending' });
  await eventually(async () =>
    expect((await sandbox.logs()).match(/.*"NoToken".*/g)).toContainEqual(
      expect.stringContaining('No token is available'),
    ),
  );
  await first.plug();
  await sandbox.expectToken(first, 'Healthy');
  await named.plug();
  await sandbox.expectToken(named, 'Healthy');
});

test('of two tokens on one node, only the selected one is sent the PIN', async () => {
  const [other, wanted] = await sandbox.replaceCards({ pin: '999999', kind: 'nitrokey' }, {});
  await sandbox.applyDevice({ pkcs11: { tokenLabel: 'Pico-HSM' } });
  await sandbox.expectToken(wanted, 'Healthy');
  expect(await sandbox.entryOf(other)).toBeUndefined();
  expect(other.counts().C_Login).toBe(0);
});

test('a second token with the same serial is reported and not used', async () => {
  const [card, twin] = await sandbox.replaceCards(
    { serial: 'SAME' },
    { node: 1, serial: 'SAME', unplugged: true },
  );
  await sandbox.applyDevice();
  await sandbox.expectToken(card, 'Healthy');
  await twin.plug();
  expect(await sandbox.expectCondition('Degraded', 'DuplicateSerial')).toContain('node-2');
  expect(twin.counts().C_Login).toBe(0);
});
