import { hsmPools, poolName } from '@hsm/api/resources/hsm-pool';
import { secrets } from '@hsm/runtime/kube/kinds';
import { RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { decoded } from '../testing/tenant.ts';
import { drive } from './testing/mirrored.ts';

const data = { a: 'x' };
const outOfReach = { status: 503 };
let sandbox, hsm, api;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 2,
    device: { mirroring: { policy: 'Active', primaryNode: 'node-1' } },
  });
  hsm = await drive(sandbox);
  ({ api } = hsm);
});
afterAll(() => sandbox?.stop());
beforeEach(async () => {
  await hsm.plugOnly(1, 2);
  await api.replaceSecret('everywhere', { data });
});

const exitCode = async (...args) => (await sandbox.hsm(args, { allowFailure: true })).code;
const setGracePeriod = (gracePeriod) =>
  sandbox.kube.patch(
    hsmPools,
    { namespace: sandbox.namespace, name: poolName(sandbox.device.name) },
    { spec: { gracePeriod } },
  );

/** Leaves one token plugged in, under an operator that has never seen the other. */
async function restartWithOnly(number) {
  const [{ process: operator }] = sandbox.operators;
  await operator.kill();
  await hsm.node(3 - number).unplug();
  await hsm.node(3 - number).agent.restart();
  await hsm.node(number).plug();
  await operator.start();
  await hsm.sees(number);
  // Until the other agent has reported, every path waits for it.
  await eventually(() => api.readSecret('everywhere'));
}

test('a path is not called absent until a mirror has been away for the grace period', async () => {
  expect(await exitCode('get', 'nowhere')).toBe(3);
  await hsm.plugOnly(1);

  expect(await exitCode('get', 'nowhere')).toBe(5);
  for (const request of [
    () => api.readSecret('nowhere'),
    () => api.readSecret('nowhere', { previous: true }),
    () => api.history('nowhere'),
    () => api.rollback('nowhere'),
    () => api.mergeSecret('nowhere', { data, ifExists: true }),
    () => api.mergeSecret('nowhere', { removeKeys: ['a'] }),
  ]) {
    await expect(request()).rejects.toMatchObject(outOfReach);
  }
  await hsm.deliver('nowhere');
  await hsm.expectReason('nowhere', 'DeviceUnavailable');
  await expect(api.readSecret('everywhere', { previous: true })).rejects.toMatchObject({ status: 404 });
  await api.replaceSecret('new', { data, ifAbsent: true });

  await setGracePeriod('0s');
  await eventually(() => expect(api.readSecret('nowhere')).rejects.toMatchObject({ status: 404 }));
  await setGracePeriod('5m');
});

test('after a restart, a mirror answers only for the paths whose writes it did not miss', async () => {
  for (const path of ['rotated', 'deleted']) await api.replaceSecret(path, { data: { a: 'old' } });
  await hsm.plugOnly(1);
  await api.mergeSecret('rotated', { data: { a: 'new' } });
  await api.deleteSecret('deleted');
  await api.replaceSecret('added', { data });
  const status = await sandbox.hsm(['mirror', 'status'], { allowFailure: true });
  expect(status.stdout).toMatch(/^deleted .* current .*\(deleted\)$/m);
  await restartWithOnly(2);

  for (const path of ['rotated', 'deleted', 'added']) {
    await expect(api.readSecret(path)).rejects.toThrow(`The newest version of ${path} is on`);
    await expect(api.mergeSecret(path, { data })).rejects.toMatchObject({ code: 'device_stale' });
    await expect(api.replaceSecret(path, { data, ifAbsent: true })).rejects.toMatchObject(outOfReach);
  }
  const pages = await Array.fromAsync(api.exportSecrets());
  expect(pages.flatMap((page) => page.secrets.map(({ path }) => path))).not.toContain('rotated');
  await api.mergeSecret('everywhere', { data: { b: 'y' } });
  await api.mergeSecret('created-meanwhile', { data, ifAbsent: true });

  await hsm.plugOnly(1, 2);
  expect(await hsm.served('rotated')).toEqual({ a: 'new' });
  await eventually(async () => {
    const ref = { namespace: sandbox.namespace, name: `${RELEASE}-missed-writes` };
    expect(decoded((await sandbox.kube.get(secrets, ref)).data)['state.json']).not.toContain('rotated');
  });
  expect((await hsm.mirror()).differing).toBe(0);
});

test('pages deleted while no agent runs come back from a mirror, and never take a Secret with them', async () => {
  async function deletePages(...numbers) {
    const nodes = numbers.map(hsm.node);
    for (const { agent } of nodes) await agent.stop();
    for (const { token } of nodes)
      await token.deleteObjects(...(await token.readObjects()).map(({ label }) => label));
    for (const { agent } of nodes) await agent.start();
  }
  await api.replaceSecret('wiped', { data });
  await hsm.deliver('wiped', { sourceDeletionPolicy: 'Delete' });
  await hsm.expectDelivered('wiped', data);

  await deletePages(1);
  await eventually(async () => expect(await hsm.onToken(1)).toMatchObject({ wiped: data }));
  await deletePages(1, 2);
  await hsm.expectReason('wiped', 'SecretNotFound');
  expect(await hsm.delivered('wiped')).toEqual(data);
});

test('without mirroring, nothing is created over what an unseen token may hold, until it is retired', async () => {
  await sandbox.applyDevice({ mirroring: { policy: 'None', primaryNode: 'node-1' } });
  await eventually(async () => (await hsm.mirror()).policy === 'None');
  await api.replaceSecret('on-first', { data });
  await setGracePeriod('0s');
  await restartWithOnly(2);

  expect(await exitCode('get', 'on-first')).toBe(5);
  expect(await exitCode('create', 'on-first', '--generate', 'a')).toBe(5);
  await expect(api.replaceSecret('on-first', { data, ifAbsent: true })).rejects.toThrow(
    `devices forget ${hsm.serial(1)}`,
  );

  await api.actOnToken(hsm.serial(1), 'forget');
  await eventually(() => expect(api.readSecret('on-first')).rejects.toMatchObject({ status: 404 }));
  await api.replaceSecret('on-first', { data, ifAbsent: true });
});
