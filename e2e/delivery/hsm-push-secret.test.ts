import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import { createTenant, encoded, expectNoLeak, expectQuiet, optedIn } from '../testing/tenant.ts';
import { first, giveEachTestATenant, kube, sandbox, second, tenant } from './testing/tenants.ts';

giveEachTestATenant({ writer: 'true' });

const pushable = optedIn('push');
const push = (name, spec = {}, who = tenant) => who.create(name, spec, {}, hsmPushSecrets);
const reaches = (name, reason, who = tenant) => who.reaches(name, reason, hsmPushSecrets);
const expectStored = (name, values) =>
  eventually(async () => expect(await tenant.stored(name)).toEqual(values));
const change = (name, values) => kube.patch(secrets, tenant.ref(name), { data: encoded(values) });

test('follows its Secret, and by default never deletes from the token', async () => {
  await push('ca');
  await reaches('ca', 'SourceNotReady');
  await tenant.createSecret('ca', { key: first, old: 'x' });
  await reaches('ca', 'PushNotAllowed');
  await kube.patch(secrets, tenant.ref('ca'), { metadata: pushable });
  await expectStored('ca', { key: first, old: 'x' });
  await kube.patch(secrets, tenant.ref('ca'), { data: { ...encoded({ key: second }), old: null } });
  await expectStored('ca', { key: second, old: 'x' });
  expect((await reaches('ca', 'Pushed')).metadata.finalizers).toBeUndefined();

  await kube.delete(secrets, tenant.ref('ca'));
  await reaches('ca', 'SourceNotReady');
  await tenant.remove('ca', hsmPushSecrets);
  expect(await tenant.stored('ca')).toEqual({ key: second, old: 'x' });
});

test('needs a write grant', async () => {
  const reader = await createTenant(sandbox);
  await reader.createSecret('ca', { key: first }, pushable);
  await push('ca', {}, reader);
  expect((await reaches('ca', 'AccessDenied', reader)).message).toContain('"write":true');
  await reader.expectNotStored('ca');
});

test("a rebuilt cluster's fresh CA does not replace the saved one, unless asked", async () => {
  await tenant.createSecret('ca', { key: first }, pushable);
  await push('ca');
  await reaches('ca', 'Pushed');
  await tenant.remove('ca', hsmPushSecrets);
  await push('ca');
  await reaches('ca', 'Pushed');
  await change('ca', { key: second });
  await reaches('ca', 'PathConflict');
  expect(await tenant.stored('ca')).toEqual({ key: first });
  await tenant.edit('ca', { overwrite: true }, hsmPushSecrets);
  await expectStored('ca', { key: second });
});

test('two that overwrite one path do not fight', async () => {
  await tenant.createSecret('ca', { key: first }, pushable);
  await tenant.createSecret('rival', { key: second }, pushable);
  await push('ca', { overwrite: true });
  await reaches('ca', 'Pushed');
  await push('rival', { overwrite: true, path: tenant.path('ca') });
  await reaches('rival', 'PathConflict');
  await tenant.remove('ca', hsmPushSecrets);
  await expectStored('ca', { key: second });
});

test('deletionPolicy Delete removes keys and then the path, but only a path of its own', async () => {
  const keys = [
    { key: 'a', as: 'renamed' },
    { key: 'b', optional: true },
  ];
  await tenant.createSecret('ca', { a: first, b: '2', c: '3' }, pushable);
  await push('ca', { keys, deletionPolicy: 'Delete' });
  await expectStored('ca', { renamed: first, b: '2' });
  await kube.patch(secrets, tenant.ref('ca'), { data: { b: null } });
  await expectStored('ca', { renamed: first });
  await tenant.remove('ca', hsmPushSecrets);
  await tenant.expectNotStored('ca');

  await tenant.store('ca', { renamed: first });
  await push('ca', { keys, deletionPolicy: 'Delete' });
  await reaches('ca', 'Pushed');
  await tenant.remove('ca', hsmPushSecrets);
  expect(await tenant.stored('ca')).toEqual({ renamed: first });
});

test('a service-account token is pushed once filled, and comes back as Opaque', async () => {
  await sandbox.serviceAccountToken(tenant.namespace, 'robot');
  const annotations = { ...pushable.annotations, 'kubernetes.io/service-account.name': 'robot' };
  await tenant.createSecret(
    'robot',
    { namespace: 'x' },
    { annotations },
    { type: 'kubernetes.io/service-account-token' },
  );
  await push('robot');
  await reaches('robot', 'SourceNotReady');
  await change('robot', { token: first });
  await tenant.create('copy', { path: tenant.path('robot') });
  await tenant.holds('copy', { namespace: 'x', token: first });
  const { type, metadata } = await tenant.secret('copy');
  expect([type, Object.keys(metadata.annotations)]).toEqual(['Opaque', ['hsm.j5t.io/managed']]);
});

test('a push and a pull of one path and one Secret do not loop', async () => {
  const annotations = { ...pushable.annotations, [OPT_IN.adopt]: 'true' };
  await tenant.createSecret('ca', { key: first }, { annotations });
  await push('ca');
  await tenant.create('ca', { creationPolicy: 'Adopt' });
  await tenant.reaches('ca', 'Synced');
  await change('ca', { key: 'edited' });
  await tenant.holds('ca', { key: first });
  await tenant.store('ca', { key: second });
  await tenant.holds('ca', { key: second });
  await expectQuiet(sandbox);
  await reaches('ca', 'Pushed');
  expect([await tenant.stored('ca'), await tenant.data('ca')]).toEqual([{ key: second }, { key: second }]);
});

test('no value has leaked', () => expectNoLeak(sandbox));
