import { join } from 'node:path';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import { repositoryRoot } from '@hsm/testkit/repository';
import { expect, test } from '@jest/globals';
import { decoded, encoded, expectNoLeak, optedIn } from '../testing/tenant.ts';
import { first, giveEachTestATenant, kube, sandbox, tenant } from './testing/tenants.ts';

giveEachTestATenant();

test('every example becomes Ready', async () => {
  const namespace = await sandbox.createNamespace('orders', {
    writer: 'true',
    'example.com/registry': 'true',
  });
  const store = (path, data) => tenant.rest.replaceSecret(path, { data });
  const read = async (name) => decoded((await kube.get(secrets, { namespace, name })).data);
  const pair = { 'tls.crt': 'certificate', 'tls.key': first };
  await store('orders/database', { username: 'orders', password: `${first}@` });
  await store('orders/tls', { ...pair, 'ca.crt': 'authority' });
  await store('registry', { username: 'robot', password: first });
  await kube.create(secrets, {
    metadata: { namespace, name: 'root-ca', ...optedIn('push') },
    data: encoded(pair),
  });

  const examples = join(repositoryRoot, 'deploy/examples');
  await sandbox.kubectl(['apply', '-f', examples]);
  // No node here has the example's token.
  await sandbox.kubectl(['wait', '--for=condition=Ready=false', '-n', sandbox.namespace, 'hsmdevice/pico']);
  await sandbox.kubectl(['delete', '-f', join(examples, 'hsmdevice.yaml')]);
  const wait = ['wait', '--for=condition=Ready', '--timeout=60s'];
  await sandbox.kubectl([...wait, 'clusterhsmsecret/registry']);
  await sandbox.kubectl([...wait, '-n', namespace, '--all', 'hsmsec,hsmpushsecret']);
  expect(await read('database-url')).toEqual({
    DATABASE_URL: `postgres://orders:${first}%40@postgres.orders.svc/orders`,
  });
  expect(await read('tls')).toEqual(pair);
  expect((await kube.get(configMaps, { namespace, name: 'trust' })).data).toEqual({ 'ca.crt': 'authority' });
  expect((await read('session'))['signing-key']).toMatch(/^[0-9a-f]{64}$/);
  expect(JSON.parse((await read('registry'))['.dockerconfigjson'])).toEqual({
    auths: { 'registry.example.com': { auth: btoa(`robot:${first}`) } },
  });
  expect(decoded((await tenant.rest.readSecret('orders/root-ca')).data)).toEqual(pair);
});

test('no value has leaked', () => expectNoLeak(sandbox));
