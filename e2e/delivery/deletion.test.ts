import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import { createTenant, optedIn, waitForQuiet } from '../testing/tenant.ts';
import { first, giveEachTestATenant, sandbox, second, tenant, testWhatIsLeft } from './testing/tenants.ts';

giveEachTestATenant();

describe('deleting an HSMSecret', () => {
  test('removes the Secret and never the stored secret', async () => {
    await tenant.sync('db', { password: first });
    await tenant.remove('db');
    await tenant.holds('db', undefined);
    expect(await tenant.stored('db')).toEqual({ password: first });
  });

  test('with --cascade=foreground removes the Secret, unless it is retained', async () => {
    await tenant.sync('db', { password: first });
    await tenant.sync('kept', { password: first }, { deletionPolicy: 'Retain' });
    await sandbox.kubectl(['delete', 'hsmsec', 'db', 'kept', '-n', tenant.namespace, '--cascade=foreground']);
    await tenant.holds('db', undefined);
    expect(await tenant.data('kept')).toEqual({ password: first });
  });

  test('with --cascade=orphan leaves the Secret', async () => {
    await tenant.sync('db', { password: first });
    await sandbox.kubectl(['delete', 'hsmsec', 'db', '-n', tenant.namespace, '--cascade=orphan']);
    await waitForQuiet(sandbox);
    expect((await tenant.secret('db')).metadata.ownerReferences).toBeUndefined();
  });
});

describe('deletion policies', () => {
  test('Retain leaves the Secret, and a later resource takes it back', async () => {
    const { metadata } = await tenant.sync('db', { password: first }, { deletionPolicy: 'Retain' });
    const retained = await tenant.secret('db');
    expect([metadata.finalizers, retained.metadata.ownerReferences]).toEqual([undefined, undefined]);
    await tenant.create('successor', { path: tenant.path('db'), secretName: 'db' });
    await tenant.reaches('successor', 'SecretConflict');
    await tenant.remove('db');
    await tenant.reaches('successor', 'Synced');
    expect((await tenant.secret('db')).metadata.uid).toBe(retained.metadata.uid);
  });

  test('sourceDeletionPolicy Delete follows a deletion from the token, and a new secret', async () => {
    await tenant.sync('db', { password: first }, { sourceDeletionPolicy: 'Delete' });
    await tenant.rest.deleteSecret(tenant.path('db'));
    await tenant.holds('db', undefined);
    expect((await tenant.reaches('db', 'SecretNotFound')).status.secretChecksum).toBeUndefined();
    await tenant.store('db', { password: second });
    await tenant.holds('db', { password: second });
  });

  test('it follows the loss of every selected key, but not of some, and not a misspelling', async () => {
    const keys = [{ key: 'a' }, { key: 'b' }];
    await tenant.sync('db', { a: '1', b: '2', c: '3' }, { sourceDeletionPolicy: 'Delete', keys });
    await tenant.edit('db', { keys: [{ key: 'typo' }] });
    await tenant.reaches('db', 'KeyNotFound');
    await tenant.edit('db', { keys });
    await tenant.reaches('db', 'Synced');
    await tenant.store('db', { b: '2', c: '3' });
    await tenant.reaches('db', 'KeyNotFound');
    expect(await tenant.data('db')).toEqual({ a: '1', b: '2' });
    await tenant.store('db', { c: '3' });
    await tenant.holds('db', undefined);
  });

  test('it follows plain objects that leave the token that held them', async () => {
    const [{ token }] = sandbox.nodes;
    await tenant.store('other', { password: first });
    await token.writePlain({ [tenant.path('db')]: { data: { password: first } } });
    await tenant.create('db', { sourceDeletionPolicy: 'Delete', syncInterval: 2 });
    await tenant.reaches('db', 'Synced');
    await token.deletePlain(tenant.path('db'));
    await tenant.holds('db', undefined);
    expect((await tenant.reaches('db', 'SecretNotFound')).message).toContain('was removed');
  });
});

test('an absent token changes no Secret and holds up no deletion', async () => {
  await tenant.sync('db', { password: first }, { sourceDeletionPolicy: 'Delete', syncInterval: 2 });
  await tenant.sync('kept', { password: first });
  await tenant.createSecret('merged', { theirs: '1' }, optedIn('merge'));
  await tenant.sync('merged', { password: first }, { creationPolicy: 'Merge' });
  const before = await tenant.secret('db');
  await sandbox.nodes[0].unplug();
  const { status } = await tenant.reaches('db', 'DeviceUnavailable');
  expect(status.deviceSyncStatus).toMatchObject([{ online: false }]);

  await tenant.edit('kept', { deletionPolicy: 'Retain' });
  await tenant.reaches('kept', 'DeviceUnavailable');
  await tenant.remove('kept');
  await tenant.remove('merged');
  expect(await tenant.data('merged')).toEqual({ theirs: '1' });
  await sandbox.nodes[0].plug();
  await tenant.reaches('db', 'Synced');
  expect(await tenant.secret('db')).toEqual(before);
  expect(await tenant.data('kept')).toEqual({ password: first });
});

test('a namespace goes without the operator, whose return writes no Secret or status', async () => {
  const doomed = await createTenant(sandbox);
  await doomed.sync('db', { password: first });
  await tenant.sync('frozen', { password: first }, { autoSync: false });
  await tenant.store('frozen', { password: second });
  await waitForQuiet(sandbox);
  const [{ process: operator }] = sandbox.operators;
  await operator.stop();
  await sandbox.kubectl(['delete', 'namespace', doomed.namespace]);

  const since = sandbox.audit.mark();
  await operator.start();
  await eventually(() => tenant.store('later', { password: first }));
  await tenant.sync('later', { password: first });
  await waitForQuiet(sandbox);
  const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
  const ours = writes.filter(({ objectRef }) => /^(hsm)?secrets$/.test(objectRef.resource));
  expect(ours.map(({ objectRef }) => objectRef.name)).toEqual(['later', 'later']);
  expect(await tenant.data('frozen')).toEqual({ password: first });
});

testWhatIsLeft();
