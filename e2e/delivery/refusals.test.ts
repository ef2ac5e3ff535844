import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { namespaces, secrets } from '@hsm/runtime/kube/kinds';
import { describe, expect, test } from '@jest/globals';
import { ACCESS, createTenant, waitForQuiet } from '../testing/tenant.ts';
import {
  first,
  giveEachTestATenant,
  kube,
  sandbox,
  second,
  tenant,
  testWhatIsLeft,
} from './testing/tenants.ts';

giveEachTestATenant();

describe('access', () => {
  test('a denial is the same whether or not the path exists', async () => {
    const other = await createTenant(sandbox);
    await other.store('real', { password: first });
    const denial = async (name) => {
      await tenant.create(name, { path: other.path(name) });
      const { status } = await tenant.reaches(name, 'AccessDenied');
      return JSON.stringify(status)
        .replaceAll(name, 'NAME')
        .replaceAll(/"lastTransitionTime":"[^"]+"/g, '');
    };
    const real = await denial('real');
    expect(real).toContain(
      JSON.stringify(JSON.stringify({ paths: [other.path('NAME')], namespaces: [tenant.namespace] })).slice(
        1,
        -1,
      ),
    );
    expect(await denial('fake')).toBe(real);
    expect(await tenant.secret('real')).toBeUndefined();
  });

  test('a grant takes effect at once, and its withdrawal stops updates and leaves the Secret', async () => {
    const label = (value) =>
      kube.patch(namespaces, { name: tenant.namespace }, { metadata: { labels: { shared: value } } });
    await sandbox.applyDevice({
      access: [...ACCESS, { paths: ['shared'], namespaceSelector: { matchLabels: { shared: 'yes' } } }],
    });
    await tenant.rest.replaceSecret('shared', { data: { password: first } });
    await tenant.create('db', { path: 'shared' });
    await tenant.reaches('db', 'AccessDenied');
    await label('yes');
    await tenant.reaches('db', 'Synced');
    await sandbox.applyDevice({ access: ACCESS });
    await tenant.reaches('db', 'AccessDenied');
    await tenant.rest.replaceSecret('shared', { data: { password: second } });
    await waitForQuiet(sandbox);
    expect(await tenant.data('db')).toEqual({ password: first });
  });
});

test('bad input names its cause, and other resources carry on', async () => {
  await sandbox.nodes[0].token.writePlain({
    [tenant.path('odd-key')]: { data: { 'pass word': first } },
    [tenant.path('tls')]: { data: { 'tls.crt': first } },
    [tenant.path('broken')]: { data: { password: first }, metadata: `{"description": ${second}` },
    [tenant.path('good')]: { data: { password: first } },
  });
  await tenant.create('odd-key', { syncInterval: 2 });
  await tenant.create('tls', { secretType: 'kubernetes.io/tls' });
  await tenant.create('broken');
  await tenant.create('good');

  expect((await tenant.reaches('odd-key', 'InvalidSecret')).message).toContain('"pass word"');
  expect((await tenant.reaches('tls', 'InvalidSecret')).message).toContain('tls.key');
  expect((await tenant.reaches('broken', 'SecretUnreadable')).message).toMatch(/metadata/i);
  await tenant.reaches('good', 'Synced');
  expect(await kube.list(secrets, { namespace: tenant.namespace })).toHaveLength(1);

  await tenant.edit('odd-key', { keys: [{ key: 'pass word', as: 'password' }] });
  await tenant.holds('odd-key', { password: first });
});

const withValues = (...templateValues) => ({ template: { a: 'x' }, templateValues });
test.each([
  [{ secretType: 'kubernetes.io/service-account-token' }, 'credentials for the cluster'],
  [{ secretType: 'bootstrap.kubernetes.io/token' }, 'credentials for the cluster'],
  [{ secretAnnotations: { 'kubernetes.io/service-account.name': 'admin' } }, 'reserved'],
  [{ secretAnnotations: { [OPT_IN.push]: 'true' } }, 'reserved'],
  [{ secretLabels: { 'managed-by': 'me' } }, 'sets managed-by'],
  [{ keys: [{ key: 'a' }, { key: 'b', as: 'a' }] }, 'same name'],
  [{ keys: [{ key: 'b', as: 'a' }], template: { a: 'x' } }, 'both set the same key'],
  [{ keys: [{ key: 'a', as: 'no spaces' }] }, 'spec.keys[0].as'],
  [{ templateValues: [{ name: 'a', value: '1' }] }, 'needs a template'],
  [withValues({ name: 'a' }), 'exactly one of'],
  [withValues({ name: 'a', value: '1', configMapKeyRef: { name: 'b', key: 'c' } }), 'exactly one of'],
  [withValues({ name: 'a', value: '1' }, { name: 'a', value: '2' }), 'Duplicate value'],
  [{ configMaps: ['b', 'c'].map((from) => ({ name: 'a', key: 'b', from })) }, 'Duplicate value'],
  [{ creationPolicy: 'Merge', immutable: true }, 'cannot be immutable'],
  [{ creationPolicy: 'Merge', secretType: 'kubernetes.io/tls' }, 'leave secretType unset'],
  [{ generate: [{ key: 'a' }], sourceDeletionPolicy: 'Delete' }, 'use one of them'],
  [{ generate: [{ key: 'a' }, { key: 'a' }] }, 'Duplicate value'],
  [{ generate: [{ key: 'a', alphabet: 'xxx' }] }, 'two different characters'],
  [{ restart: {} }, 'set auto to true'],
  [{ syncInterval: -1 }, 'spec.syncInterval'],
  [{ path: 'a/../b' }, 'spec.path'],
  [{ secretName: 'other/secret' }, 'spec.secretName'],
])('admission refuses %j', (spec, message) => expect(tenant.create('bad', spec)).rejects.toThrow(message));

test('no reference can name another namespace', async () => {
  const namespace = 'kube-system';
  const spec = {
    ...withValues({ name: 'b', configMapKeyRef: { name: 'c', key: 'd', namespace } }),
    configMaps: [{ name: 'c', key: 'd', namespace }],
    restart: { workloads: [{ kind: 'Deployment', name: 'e', namespace }] },
  };
  const input = JSON.stringify({
    apiVersion: hsmSecrets.apiVersion,
    kind: 'HSMSecret',
    metadata: tenant.ref('bad'),
    spec,
  });
  const { stderr } = await sandbox.kubectl(['create', '-f', '-'], { input, allowFailure: true });
  expect(stderr.match(/unknown field "spec\.\S+\.namespace"/g)).toHaveLength(3);
});

testWhatIsLeft();
