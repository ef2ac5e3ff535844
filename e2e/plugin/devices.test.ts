import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';

// Two HSMDevices, `sandbox` and `spare`, with one token each.

let sandbox;
let hsm;

const onNode = (number) => ({ nodeSelector: { 'kubernetes.io/hostname': `node-${number}` } });
const value = async (line) => (await hsm.run(`get ${line} --key a --raw`)).stdout;
const asksForDevice = { code: 2, stderr: expect.stringContaining('--device') };

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2, device: false });
  hsm = pluginOn(sandbox);
  await sandbox.applyDevice(onNode(1));
  const { spec } = await sandbox.kube.get(hsmDevices, sandbox.device);
  const metadata = { ...sandbox.device, name: 'spare' };
  await sandbox.kube.create(hsmDevices, { metadata, spec: { ...spec, ...onNode(2), access: [] } });
  await eventually(async () => {
    const { devices } = await hsm.json('devices');
    return Object.values(devices).filter(Boolean).length === 2;
  });
});
afterAll(() => sandbox?.stop());

test('a write follows its path to the device that holds it, and names the device', async () => {
  expect((await hsm.run('create first --from-literal a=1')).stdout).toContain('of HSMDevice sandbox.');
  await hsm.run('create second --from-literal a=1 --device spare');
  expect((await hsm.run('update second --from-literal a=2')).stdout).toContain('of HSMDevice spare.');
  expect(await value('second')).toBe('2');
  expect((await hsm.run('list')).stdout).toMatch(/first .*\/sandbox .*\nsecond .*\/spare /);
  expect((await hsm.attempt('list --device absent')).code).toBe(3);
  expect((await hsm.run('doctor')).stdout).toContain('No faults found');
});

test('a path on both is changed only on the one that is named', async () => {
  await hsm.run('create both --from-literal a=1 --device sandbox');
  await hsm.run('create both --from-literal a=2 --device spare');
  for (const line of ['update both --generate a', 'rename-key both a b', 'delete both --force']) {
    expect(await hsm.attempt(line)).toMatchObject(asksForDevice);
  }
  expect([await value('both'), await value('both --device spare')]).toEqual(['1', '2']);
  await hsm.run('delete both --force --device sandbox');
  expect(await value('both')).toBe('2');
});

test('--sync keeps to the device, and so does the grant that it asks for', async () => {
  const { stderr } = await hsm.attempt('create db --from-literal a=1 --sync default --device spare');
  expect(await hsm.attempt('grant db --to default')).toMatchObject(asksForDevice);
  await hsm.run(/kubectl hsm (grant .*)\n$/.exec(stderr)[1]);
  const synced = () => sandbox.kube.get(secrets, { namespace: 'default', name: 'db' });
  await eventually(async () => expect((await synced()).data.a).toBe(btoa('1')));

  const elsewhere = await hsm.attempt('create db --from-literal a=2 --sync default --device sandbox');
  expect(elsewhere).toMatchObject({ code: 6, stderr: expect.stringContaining('reads HSMDevice spare') });
});

test('a backup covers one device, and restores to another', async () => {
  await hsm.run('create moved --from-literal a=1 --device spare');
  const file = `spare.age --prefix moved --passphrase-file ${await hsm.file('correct horse')}`;
  expect(await hsm.attempt(`backup ${file}`)).toMatchObject(asksForDevice);
  await hsm.run(`backup ${file} --device spare`);
  await hsm.run(`restore ${file} --device sandbox`);
  expect(await value('moved --device sandbox')).toBe('1');
});
