import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { namespaces } from '@hsm/runtime/kube/kinds';
import { renderChart } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { createTenant, planted } from './testing/tenant.ts';

const values = { password: planted() };
const retain = { deletionPolicy: 'Retain' };
let sandbox, kube, tenant;

beforeAll(async () => {
  sandbox = await startSandbox();
  ({ kube } = sandbox);
  const items = (await renderChart()).filter(({ kind }) => kind.startsWith('ValidatingAdmissionPolicy'));
  await sandbox.kubectl(['apply', '-f', '-'], {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });
});
afterAll(() => sandbox?.stop());
beforeEach(async () => {
  tenant = await createTenant(sandbox);
});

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
  await tenant.sync('settled', values, retain);
  await operator.stop();

  await tenant.create('unclaimed');
  for (const name of ['db', 'orphaned', 'unclaimed']) await tenant.edit(name, retain);
  for (const name of ['plain', 'settled']) await tenant.edit(name, { syncInterval: 31 });
  await leaving.edit('db', retain);
  await kube.patch(clusterHsmSecrets, parent, { spec: { hsmSecretSpec: retain } });

  // A policy takes effect a moment after it is stored.
  await eventually(() => expect(remove('hsmsec/db', '--dry-run=server')).rejects.toThrow('not in force'));
  await expect(remove('hsmsec/db', '--cascade=foreground')).rejects.toThrow('not in force');
  await expect(kube.delete(clusterHsmSecrets, parent)).rejects.toThrow('not in force');
  await remove('hsmsec', 'plain', 'settled', 'unclaimed');
  await remove('hsmsec/orphaned', '--cascade=orphan');
  await kube.delete(namespaces, { name: leaving.namespace });
  await eventually(async () => expect(await leaving.resource('db')).toBeUndefined());

  await operator.start();
  await eventually(() => kube.delete(hsmSecrets, tenant.ref('db')));
  await eventually(() => kube.delete(clusterHsmSecrets, parent));
  for (const name of ['db', 'shared', 'orphaned', 'settled']) await expectRetained(name);
});
