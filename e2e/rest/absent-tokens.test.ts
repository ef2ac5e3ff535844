import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import {
  admin,
  api,
  clientOf,
  expectAbsent,
  sandbox,
  serials,
  signInAsAdmin,
  textOf,
  tokensAvailable,
} from './testing/admin.ts';

signInAsAdmin({ nodes: 2, replicas: 2 });

test('beside a device that cannot be read, a new path needs a device named', async () => {
  const ref = { namespace: sandbox.namespace, name: 'another' };
  const spec = {
    deviceType: 'Generic',
    nodeSelector: { nowhere: 'true' },
    pkcs11: { pinSecret: sandbox.pinSecret },
  };
  await sandbox.kube.create(hsmDevices, { metadata: ref, spec });
  await eventually(async () => (await api.devices()).devices.length === 2);
  const data = { data: { a: 'b' } };

  await expect(api.replaceSecret('placed', data)).rejects.toMatchObject({ code: 'device_required' });
  await expect(api.readSecret('placed')).rejects.toMatchObject({ code: 'no_agents' });
  await expect(api.exportSecrets().next()).rejects.toMatchObject({ code: 'device_required' });
  await clientOf(0, 'sandbox').replaceSecret('placed', data);
  expect((await api.mergeSecret('placed', data)).device).toBe(`${sandbox.namespace}/sandbox`);
  expect((await api.listSecrets()).warnings).toEqual([expect.stringContaining('another')]);

  await sandbox.kube.delete(hsmDevices, ref);
  await eventually(async () => (await api.devices()).devices.length === 1);
});

describe('when tokens are away', () => {
  test('replies say which tokens missed a change', async () => {
    for (const path of ['partial', 'deleted']) await api.replaceSecret(path, { data: { a: 'older' } });
    await sandbox.nodes[1].unplug();
    await tokensAvailable(1);
    expect(await api.replaceSecret('partial', { data: { a: 'newer' } })).toMatchObject({
      tokens: [serials[0]],
      missed: [{ token: serials[1] }],
    });
    expect(await admin.send('DELETE', '/hsm/secrets/deleted')).toMatchObject({
      status: 206,
      data: { devices: 1, deviceResults: { [serials[1]]: { success: false } } },
    });
    const [{ mirror, tokens }] = (await api.overview()).devices;
    expect(mirror.differences.map(({ path }) => path)).toEqual(['deleted', 'partial']);
    expect(tokens.find(({ serial }) => serial === serials[1])).toMatchObject({ available: false });
  });

  test('with none left, nothing is reported as empty or absent', async () => {
    await sandbox.nodes[0].unplug();
    await tokensAvailable(0);
    for (const route of ['/hsm/secrets', '/hsm/export', '/hsm/secrets/legacy', '/hsm/secrets/none/details']) {
      expect(await admin.send('GET', route)).toMatchObject({ status: 503, code: 'no_agents' });
    }
    await expect(api.deleteSecret('legacy')).rejects.toMatchObject({ code: 'no_agents' });
    await expect(api.syncMirrors()).rejects.toMatchObject({ code: 'mirror_unavailable' });
    expect((await api.health()).status).toBe('degraded');
  });

  test('a stale copy is not served or backed up until a person keeps it', async () => {
    await sandbox.nodes[1].plug();
    await tokensAvailable(1);
    await expect(api.readSecret('partial')).rejects.toMatchObject({ code: 'device_stale' });
    const [page] = await Array.fromAsync(api.exportSecrets({ prefix: 'partial' }));
    expect(page).toMatchObject({ secrets: [], problems: [{ path: 'partial' }] });
    await expectAbsent('deleted');
    expect(await textOf('partial', { token: serials[1] })).toEqual({ a: 'older' });
    await expect(textOf('partial', { token: serials[1], previous: true })).rejects.toMatchObject({
      status: 400,
    });
    await api.keepCopy('partial', serials[1]);
    expect(await textOf('partial')).toEqual({ a: 'older' });
  });
});
