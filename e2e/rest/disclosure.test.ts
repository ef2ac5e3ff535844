import { hsmPools, poolName } from '@hsm/api/resources/hsm-pool';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { createUser } from '../clients/rest-users.ts';

const data = { password: 'stored' };
let sandbox, admin;

beforeAll(async () => {
  sandbox = await startSandbox({ operatorEnv: { HSM_LOG_LEVEL: 'error' } });
  admin = (await createUser(sandbox, { role: 'admin' })).api;
});
afterAll(() => sandbox?.stop());

test('the audit log is kept at any log level', async () => {
  await admin.listSecrets();
  await admin.replaceSecret('audited', { data });
  await admin.readSecret('audited');
  await eventually(async () => {
    const lines = (await sandbox.logs()).split('\n').filter((line) => line.includes('"Audit"'));
    expect(lines.map((line) => JSON.parse(line).action)).toEqual(['replaceSecret', 'readSecret']);
  });
});

test('a role that writes but may not read learns nothing from storing the stored value', async () => {
  const role = { storedsecrets: ['list', 'create', 'update'], backups: ['create'] };
  const { api } = await createUser(sandbox, { role });
  const versions = [(await admin.replaceSecret('blind', { data })).version];
  expect(await admin.replaceSecret('blind', { data })).toMatchObject({ changed: false });

  const changes = [{ action: 'replace', path: 'blind', data }];
  for (const { changed, version } of [
    await api.replaceSecret('blind', { data }),
    await api.mergeSecret('blind', { data }),
    ...(await api.batch(changes)).results,
    ...(await api.restore(changes)).results,
  ]) {
    expect(changed).toBe(true);
    expect(versions).not.toContain(version);
    versions.push(version);
  }

  // Only a change of value makes a previous version.
  await api.replaceSecret('blind', { data: { password: 'other' } });
  expect((await admin.history('blind')).versions).toHaveLength(2);
  expect((await api.history('blind')).versions).toHaveLength(1);
  await expect(api.rollback('blind')).rejects.toThrow('"get" on storedsecrets');
});

test('an HSMPool tells of a warning without naming its path', async () => {
  await admin.replaceSecret('private/db', { data });
  await sandbox.nodes[0].token.writePlain({ 'private/db': { data: { stray: 'x' } } });
  const [{ serial }] = (await admin.devices()).devices[0].tokens;
  await admin.actOnToken(serial, 'reindex');

  const ref = { namespace: sandbox.namespace, name: poolName(sandbox.device.name) };
  const pool = await eventually(async () => {
    const found = await sandbox.kube.get(hsmPools, ref);
    expect(found.status.aggregatedDevices[0].warnings).toHaveLength(1);
    return found;
  });
  expect(JSON.stringify(pool)).not.toContain('private/db');
  expect((await sandbox.hsm(['devices'])).stdout).toContain('private/db');
});
