import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { namespaces } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { beforeEach, expect, test } from '@jest/globals';
import { createTenant, expectNoLeak, expectQuiet } from '../testing/tenant.ts';
import { first, giveEachTestATenant, kube, sandbox, second, tenant } from './testing/tenants.ts';

giveEachTestATenant();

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

test('no value has leaked', () => expectNoLeak(sandbox));
