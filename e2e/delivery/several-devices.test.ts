import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { nodes } from '@hsm/runtime/kube/kinds';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { createTenant, optedIn } from '../testing/tenant.ts';

const DEVICES = ['alpha', 'beta'];
const deviceKey = (name) => `${sandbox.namespace}/${name}`;
let sandbox, tenant;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 2,
    device: false,
    prepare: (token, node) => {
      const secret = { data: { from: DEVICES[node - 1] } };
      return token.writePlain({ both: secret, [`only-${DEVICES[node - 1]}`]: secret });
    },
  });
  const { kube, namespace, pinSecret } = sandbox;
  tenant = await createTenant(sandbox);
  for (const [index, name] of DEVICES.entries()) {
    const node = sandbox.nodes[index];
    await kube.patch(nodes, { name: node.name }, { metadata: { labels: { device: name } } });
    await kube.create(hsmDevices, {
      metadata: { namespace, name },
      spec: {
        deviceType: 'Generic',
        nodeSelector: { device: name },
        pkcs11: { libraryPath: node.token.module, pinSecret },
        access: [{ paths: ['*'], namespaces: [tenant.namespace], write: true }],
      },
    });
  }
  await sandbox.kubectl([
    'wait',
    '--for=condition=Ready',
    '--timeout=60s',
    '-n',
    namespace,
    '--all',
    'hsmdev',
  ]);
});
afterAll(() => sandbox?.stop());

async function expectServedBy(name, device) {
  expect((await tenant.reaches(name, 'Synced')).status.source.device).toBe(deviceKey(device));
  expect(await tenant.data(name)).toEqual({ from: device });
}

test('the first HSMDevice that holds the path serves it, unless spec.device names another', async () => {
  await tenant.create('first', { path: 'both' });
  await tenant.create('holder', { path: 'only-beta' });
  await tenant.create('named', { path: 'both', device: 'beta' });
  await expectServedBy('first', 'alpha');
  await expectServedBy('holder', 'beta');
  await expectServedBy('named', 'beta');

  await tenant.edit('named', { device: 'gamma' });
  expect((await tenant.reaches('named', 'DeviceUnavailable')).message).toContain('no HSMDevice gamma');
  await tenant.edit('named', { device: deviceKey('alpha') });
  await expectServedBy('named', 'alpha');
});

test('a push goes to the named HSMDevice alone', async () => {
  await tenant.createSecret('ca', { from: 'beta' }, optedIn('push'));
  await tenant.create('ca', { device: 'beta' }, {}, hsmPushSecrets);
  await tenant.reaches('ca', 'Pushed', hsmPushSecrets);
  await tenant.create('pulled', { path: tenant.path('ca') });
  await expectServedBy('pulled', 'beta');
});

test('a resource stays with the HSMDevice that it first used, also across a restart', async () => {
  await tenant.create('early', { path: 'both' });
  await expectServedBy('early', 'alpha');
  await sandbox.nodes[0].unplug();
  await tenant.reaches('early', 'DeviceUnavailable');
  await tenant.create('late', { path: 'both' });
  await expectServedBy('late', 'beta');
  expect(await tenant.data('early')).toEqual({ from: 'alpha' });

  await sandbox.nodes[0].plug();
  await sandbox.operators[0].process.restart();
  await expectServedBy('early', 'alpha');
  await tenant.edit('late', { syncInterval: 31 });
  await expectServedBy('late', 'beta');
});
