import { join } from 'node:path';
import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { configMaps, namespaces, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import {
  ACCESS,
  createTenant,
  decoded,
  encoded,
  expectNoLeak,
  expectQuiet,
  planted,
} from './testing/tenant.ts';

const [first, second] = [planted(), planted()];
const pushable = { annotations: { [OPT_IN.push]: 'true' } };
let sandbox, kube, tenant;

beforeAll(async () => {
  sandbox = await startSandbox({ device: { access: ACCESS } });
  ({ kube } = sandbox);
});
afterAll(() => sandbox?.stop());
beforeEach(async () => {
  tenant = await createTenant(sandbox, { writer: 'true' });
});

describe('ClusterHSMSecret', () => {
  // Each test's resource, path and label value are named after its first namespace. No rule grants that path.
  let name;
  beforeEach(() => {
    name = `all-${tenant.namespace}`;
  });
  const enrol = (member, group = name) =>
    kube.patch(namespaces, { name: member.namespace }, { metadata: { labels: { group } } });
  const createParent = (hsmSecretSpec = {}, spec = {}) =>
    kube.create(clusterHsmSecrets, {
      metadata: { name },
      spec: {
        namespaceSelector: { matchExpressions: [{ key: 'group', operator: 'In', values: [name] }] },
        hsmSecretSpec: { parentRef: sandbox.parentRef, ...hsmSecretSpec },
        ...spec,
      },
    });
  const store = (data, path = name) => tenant.rest.replaceSecret(path, { data });
  const reports = (reason, status) =>
    eventually(async () => {
      const parent = await kube.get(clusterHsmSecrets, { name });
      expect(readyCondition(parent).reason).toBe(reason);
      expect(parent.status).toMatchObject(status);
    });

  test('follows namespaces as they come, change and go, and puts nothing on them', async () => {
    const { metadata: before } = await enrol(tenant);
    await createParent();
    await reports('NotReady', {
      failedNamespaces: [{ namespace: tenant.namespace, reason: 'SecretNotFound' }],
    });
    await store({ password: first });
    const newcomer = await createTenant(sandbox, { group: name });
    const both = [tenant.namespace, newcomer.namespace].toSorted((a, b) => (a < b ? -1 : 1));
    await reports('Ready', { provisionedNamespaces: both, failedNamespaces: [], observedGeneration: 1 });
    expect((await newcomer.resource(name)).metadata.labels).toEqual({
      'hsm.j5t.io/cluster-hsm-secret': name,
    });

    await store({ password: second });
    for (const member of [tenant, newcomer]) await member.holds(name, { password: second });
    await enrol(newcomer, 'other');
    await newcomer.holds(name, undefined);
    await reports('Ready', { provisionedNamespaces: [tenant.namespace] });
    await expectQuiet(sandbox);
    expect((await kube.get(namespaces, { name: tenant.namespace })).metadata).toEqual(before);

    await kube.delete(clusterHsmSecrets, { name });
    await tenant.holds(name, undefined);
  });

  test('passes on a new template and a new name', async () => {
    await enrol(tenant);
    await store({ a: first, b: second });
    await createParent({ path: name, secretName: 'shared', keys: [{ key: 'a' }] }, { refreshTime: '1s' });
    await tenant.holds('shared', { a: first });
    await kube.patch(clusterHsmSecrets, { name }, { spec: { hsmSecretSpec: { keys: null } } });
    await tenant.holds('shared', { a: first, b: second });
    await kube.patch(clusterHsmSecrets, { name }, { spec: { hsmSecretName: 'renamed' } });
    await tenant.reaches('renamed', 'Synced');
    expect(await tenant.resource(name)).toBeUndefined();
    await tenant.holds('shared', { a: first, b: second });
    await expectQuiet(sandbox, 1500);
  });

  test('a refreshTime of months is not taken for none', async () => {
    await createParent({}, { refreshTime: '2000h' });
    await reports('Ready', { observedGeneration: 1 });
    await kube.patch(clusterHsmSecrets, { name }, { spec: { refreshTime: '3000h' } });
    await reports('Ready', { observedGeneration: 2 });
    expect(await sandbox.logs()).not.toContain('TimeoutOverflow');
  });

  test("never takes over a tenant's own HSMSecret", async () => {
    const other = await createTenant(sandbox, { group: name });
    const { message: _, ...own } = await tenant.sync(name, { own: '1' });
    await enrol(tenant);
    await store({ password: first });
    await createParent();
    await reports('PartiallyReady', {
      provisionedNamespaces: [other.namespace],
      failedNamespaces: [{ namespace: tenant.namespace, reason: 'NameConflict' }],
    });
    expect(await tenant.resource(name)).toEqual(own);
    await kube.delete(hsmSecrets, tenant.ref(name));
    await tenant.holds(name, { password: first });
  });

  test('a tenant who edits or imitates a child gains no other key or path', async () => {
    await enrol(tenant);
    await store({ public: '1', private: first });
    await store({ public: first }, `${name}-2`);
    await createParent({ keys: [{ key: 'public' }] });
    const child = await tenant.reaches(name, 'Synced');
    const { ownerReferences, labels } = child.metadata;
    const since = sandbox.audit.mark();

    for (const edit of [
      { keys: [{ key: 'private' }] },
      { path: `${name}-2` },
      { template: { x: '{{ private }}' } },
    ]) {
      await tenant.edit(name, edit);
      await eventually(async () => expect((await tenant.reaches(name, 'Synced')).spec).toEqual(child.spec));
    }
    const outsider = await createTenant(sandbox);
    for (const [who, as] of [
      [outsider, name],
      [tenant, `${name}-2`],
    ]) {
      await kube.create(hsmSecrets, {
        metadata: { ...who.ref(as), ownerReferences, labels },
        spec: child.spec,
      });
      await eventually(async () => expect(await who.resource(as)).toBeUndefined());
    }
    await outsider.create(name, { ...child.spec, path: undefined }, { labels });
    await outsider.reaches(name, 'AccessDenied');

    const requests = [...(await tenant.requests(since)), ...(await outsider.requests(since))];
    expect(requests.filter((request) => /^(create|patch) secrets/.test(request))).toEqual([]);
  });

  test.each([
    [{ parentRef: undefined }, {}, 'parentRef is needed'],
    [{ creationPolicy: 'Merge', immutable: true }, {}, 'cannot be immutable'],
    [{}, { refreshTime: '0s' }, 'at least 1s'],
    [{}, { refreshTime: 'soon' }, 'spec.refreshTime'],
    [{}, { namespaceSelector: undefined }, 'spec.namespaceSelector'],
  ])('admission refuses %j %j', (template, spec, message) =>
    expect(createParent(template, spec)).rejects.toThrow(message),
  );
});

describe('HSMPushSecret', () => {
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
    await expect(reader.stored('ca')).rejects.toThrow();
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
    await expect(tenant.stored('ca')).rejects.toThrow();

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
});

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
  await kube.create(secrets, { metadata: { namespace, name: 'root-ca', ...pushable }, data: encoded(pair) });

  const examples = join(import.meta.dirname, '../deploy/examples');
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
