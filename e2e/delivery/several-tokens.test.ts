import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { ACCESS, createTenant, optedIn, planted, waitForQuiet } from '../testing/tenant.ts';

const [first, second] = [planted(), planted()];
let sandbox, tenant;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2, device: false });
  tenant = await createTenant(sandbox, { writer: 'true' });
});
afterAll(() => sandbox?.stop());

const unplug = async (node, remaining) => {
  await sandbox.nodes[node].unplug();
  await sandbox.waitForTokens(remaining);
};

test('no device yet is information, and the resource recovers when one comes', async () => {
  await tenant.create('db', { syncInterval: 2 });
  await tenant.reaches('db', 'DeviceUnavailable');
  const lines = await eventually(async () => (await sandbox.logs()).match(/.*DeviceUnavailable.*/g) ?? false);
  expect(lines.map((line) => JSON.parse(line).level)).toEqual(['info']);

  await sandbox.applyDevice({ access: ACCESS });
  await sandbox.waitForTokens();
  expect((await tenant.reaches('db', 'SecretNotFound')).status.syncStatus).toBe('Pending');
});

test('a token that was emptied confirms no deletion, even once it is in use again', async () => {
  await sandbox.applyDevice({ access: ACCESS, mirroring: { policy: 'None' } });
  const [{ token }] = sandbox.nodes;
  const [precious, other] = [tenant.path('precious'), tenant.path('other')];
  await token.writePlain({ [precious]: { data: { password: first } } });
  await tenant.create('precious', { sourceDeletionPolicy: 'Delete' });
  await tenant.reaches('precious', 'Synced');
  await token.deletePlain(precious);
  await tenant.reaches('precious', 'SecretNotFound');
  await token.writePlain({ [other]: { data: { password: first } } });
  await tenant.create('other');
  await tenant.reaches('other', 'Synced');
  await tenant.edit('precious', { syncInterval: 31 });
  await tenant.reaches('precious', 'SecretNotFound');
  expect(await tenant.data('precious')).toEqual({ password: first });
});

test('status shows the copy on each token', async () => {
  await sandbox.applyDevice({ access: ACCESS });
  await tenant.store('db', { password: first });
  await tenant.holds('db', { password: first });
  await eventually(async () =>
    expect((await tenant.resource('db')).status.deviceSyncStatus).toMatchObject([
      { status: 'InSync' },
      { status: 'InSync' },
    ]),
  );
});

test('generating and a first push wait for every approved token', async () => {
  await unplug(1, 1);
  await tenant.create('generated', { generate: [{ key: 'password' }] });
  await tenant.createSecret('ca', { key: first }, optedIn('push'));
  await tenant.create('ca', {}, {}, hsmPushSecrets);
  await tenant.reaches('generated', 'DeviceUnavailable');
  await tenant.reaches('ca', 'DeviceUnavailable', hsmPushSecrets);
  // With a token away, a read cannot say that a path is absent.
  const { secrets: paths } = await tenant.rest.listSecrets();
  expect(['db', 'generated', 'ca'].filter((name) => paths.includes(tenant.path(name)))).toEqual(['db']);

  await sandbox.nodes[1].plug();
  await tenant.reaches('generated', 'Synced');
  await tenant.reaches('ca', 'Pushed', hsmPushSecrets);
  expect(await tenant.stored('generated')).toEqual(await tenant.data('generated'));
  expect(await tenant.stored('ca')).toEqual({ key: first });
});

test('deleting a push that deletes its path waits for the token, or for Retain', async () => {
  const names = ['doomed', 'spared'];
  for (const name of names) {
    await tenant.createSecret(name, { key: first }, optedIn('push'));
    await tenant.create(name, { deletionPolicy: 'Delete' }, {}, hsmPushSecrets);
    await tenant.reaches(name, 'Pushed', hsmPushSecrets);
  }
  const isGone = (name) =>
    eventually(async () => !(await sandbox.kube.get(hsmPushSecrets, tenant.ref(name))));
  await unplug(0, 1);
  await unplug(1, 0);
  for (const name of names) {
    await sandbox.kube.delete(hsmPushSecrets, tenant.ref(name));
    const { message } = await tenant.reaches(name, 'DeviceUnavailable', hsmPushSecrets);
    expect(message).toContain('yet to be deleted');
  }
  await tenant.edit('spared', { deletionPolicy: 'Retain' }, hsmPushSecrets);
  await isGone('spared');

  for (const node of sandbox.nodes) await node.plug();
  await sandbox.waitForTokens();
  await isGone('doomed');
  await eventually(() => tenant.expectNotStored('doomed'));
  expect(await tenant.stored('spared')).toEqual({ key: first });
});

test('a restart with a token away writes no status', async () => {
  await unplug(1, 1);
  await tenant.store('db', { password: second });
  await tenant.holds('db', { password: second });
  await waitForQuiet(sandbox);
  const before = await tenant.resource('db');
  expect(before.status.deviceSyncStatus).toContainEqual(
    expect.objectContaining({ online: false, status: 'OutOfSync' }),
  );

  await sandbox.operators[0].process.restart();
  await eventually(() => tenant.store('later', { password: first }));
  await tenant.sync('later', { password: first });
  await waitForQuiet(sandbox);
  expect(await tenant.resource('db')).toEqual(before);
  await sandbox.nodes[1].plug();
  await sandbox.waitForTokens();
});

test('a Secret does not go back, even if the operator died before it could record the version', async () => {
  const [{ process: operator }] = sandbox.operators;
  await tenant.sync('rotated', { password: first });
  await unplug(1, 1);
  await waitForQuiet(sandbox);
  const { status } = await tenant.resource('rotated');
  await tenant.store('rotated', { password: second });
  await tenant.holds('rotated', { password: second });
  await operator.stop();
  await sandbox.kube.patch(hsmSecrets, tenant.ref('rotated'), { status }, { subresource: 'status' });
  const { agent } = sandbox.nodes[0];
  const logged = agent.logs().length;
  await sandbox.nodes[0].unplug();
  // Until its agent notices, the newer token could still be copied to the older.
  await eventually(() => /Token (state changed|gone)/.test(agent.logs().slice(logged)));
  await sandbox.nodes[1].plug();
  await operator.start();

  expect((await tenant.reaches('rotated', 'DeviceStale')).status.syncStatus).toBe('OutOfSync');
  expect(await tenant.data('rotated')).toEqual({ password: second });
  await sandbox.kube.delete(secrets, tenant.ref('rotated'));
  await waitForQuiet(sandbox);
  expect(await tenant.secret('rotated')).toBeUndefined();
  await sandbox.nodes[0].plug();
  await tenant.reaches('rotated', 'Synced');
  expect(await tenant.data('rotated')).toEqual({ password: second });
});
