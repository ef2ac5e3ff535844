import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { namespaces } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import { createTenant, planted } from '../testing/tenant.ts';
import { giveEachTestATenant, kube, sandbox, tenant } from './testing/tenants.ts';

const values = { password: planted() };
const retain = { deletionPolicy: 'Retain' };

giveEachTestATenant({ writer: 'true' });

async function createParent() {
  const name = tenant.namespace;
  await tenant.store('shared', values);
  await kube.create(clusterHsmSecrets, {
    metadata: { name },
    spec: {
      hsmSecretName: 'shared',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
      hsmSecretSpec: { parentRef: sandbox.parentRef, path: tenant.path('shared') },
    },
  });
  await sandbox.kubectl(['wait', '--for=condition=Ready', '--timeout=60s', `clusterhsmsecret/${name}`]);
  return { name };
}

/** Only an owner reference could have it collected later. */
async function expectRetained(name) {
  await eventually(async () => expect(await tenant.resource(name)).toBeUndefined());
  expect(await tenant.data(name)).toEqual(values);
  expect((await tenant.secret(name)).metadata.ownerReferences).toBeUndefined();
}

test('one edit that asks for Retain and drops a namespace leaves its Secret', async () => {
  const spec = { hsmSecretSpec: retain, namespaceSelector: { matchLabels: { no: 'one' } } };
  await kube.patch(clusterHsmSecrets, await createParent(), { spec });
  await expectRetained('shared');
});

test('a deletion is refused until a switch to Retain is in force, and no other is', async () => {
  const [{ process: operator }] = sandbox.operators;
  const remove = (...args) => sandbox.kubectl(['delete', '-n', tenant.namespace, ...args]);
  const parent = await createParent();
  const leaving = await createTenant(sandbox);
  await leaving.sync('db', values);
  for (const name of ['db', 'orphaned', 'plain']) await tenant.sync(name, values);
  for (const name of ['settled', 'wavering']) await tenant.sync(name, values, retain);
  await operator.stop();

  // The operator makes a Secret before it writes the first status.
  await tenant.create('unreported');
  await tenant.edit('wavering', { deletionPolicy: 'Delete' });
  for (const name of ['db', 'orphaned', 'unreported', 'wavering']) await tenant.edit(name, retain);
  for (const name of ['plain', 'settled']) await tenant.edit(name, { syncInterval: 31 });
  await leaving.edit('db', retain);
  await kube.patch(clusterHsmSecrets, parent, { spec: { hsmSecretSpec: retain } });

  // A policy takes effect a moment after it is stored.
  await eventually(() => expect(remove('hsmsec/db', '--dry-run=server')).rejects.toThrow('not in force'));
  await expect(remove('hsmsec/db', '--cascade=foreground')).rejects.toThrow('not in force');
  await expect(kube.delete(clusterHsmSecrets, parent)).rejects.toThrow('not in force');
  for (const name of ['unreported', 'wavering'])
    await expect(remove('hsmsec', name)).rejects.toThrow('not in force');
  await remove('hsmsec', 'plain', 'settled');
  await remove('hsmsec/orphaned', '--cascade=orphan');
  await kube.delete(namespaces, { name: leaving.namespace });
  await eventually(async () => expect(await leaving.resource('db')).toBeUndefined());

  await operator.start();
  await eventually(() => kube.delete(hsmSecrets, tenant.ref('db')));
  await eventually(() => kube.delete(clusterHsmSecrets, parent));
  for (const name of ['db', 'shared', 'orphaned', 'settled']) await expectRetained(name);
});

test('--cascade=orphan keeps merged keys and a pushed path, however late the operator sees it', async () => {
  const [{ process: operator }] = sandbox.operators;
  const optIns = { 'hsm.j5t.io/allow-merge': 'true', 'hsm.j5t.io/allow-push': 'true' };
  for (const name of ['merged', 'pushed'])
    await tenant.createSecret(name, { own: 'x' }, { annotations: optIns });
  await tenant.sync('merged', values, { creationPolicy: 'Merge' });
  await tenant.create('pushed', { deletionPolicy: 'Delete' }, {}, hsmPushSecrets);
  await tenant.reaches('pushed', 'Pushed', hsmPushSecrets);
  await operator.stop();

  const since = sandbox.audit.mark();
  const both = ['-n', tenant.namespace, 'hsmsec/merged', 'hsmpushsecret/pushed'];
  await sandbox.kubectl(['delete', ...both, '--cascade=orphan', '--wait=false']);
  // Garbage collection has had its turn at both.
  await eventually(async () => {
    const patches = (await sandbox.audit.entries({ since })).filter(({ verb }) => verb === 'patch');
    expect(patches.map(({ objectRef }) => objectRef.name)).toEqual(
      expect.arrayContaining(['merged', 'pushed']),
    );
  });

  await operator.start();
  await sandbox.kubectl(['wait', '--for=delete', '--timeout=90s', ...both]);
  expect(await tenant.data('merged')).toEqual({ own: 'x', ...values });
  expect(await eventually(() => tenant.stored('pushed'))).toEqual({ own: 'x' });
});

test('--cascade=orphan releases an HSMPushSecret whose deletion waits for the token', async () => {
  const [node] = sandbox.nodes;
  await tenant.createSecret('pushed', values, { annotations: { 'hsm.j5t.io/allow-push': 'true' } });
  await tenant.create('pushed', { deletionPolicy: 'Delete' }, {}, hsmPushSecrets);
  await tenant.reaches('pushed', 'Pushed', hsmPushSecrets);
  await node.unplug();
  await tenant.reaches('pushed', 'DeviceUnavailable', hsmPushSecrets);
  await kube.delete(hsmPushSecrets, tenant.ref('pushed'));
  await tenant.reaches('pushed', 'DeviceUnavailable', hsmPushSecrets);

  await sandbox.kubectl([
    'delete',
    '-n',
    tenant.namespace,
    'hsmpushsecret/pushed',
    '--cascade=orphan',
    '--timeout=30s',
  ]);
  await node.plug();
  expect(await eventually(() => tenant.stored('pushed'))).toEqual(values);
});
