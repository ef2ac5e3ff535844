import { randomBytes } from 'node:crypto';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import { residentMiB } from '../bench/process-usage.ts';
import { encoded, optedIn, waitForQuiet } from '../testing/tenant.ts';
import {
  first,
  giveEachTestATenant,
  kube,
  sandbox,
  second,
  tenant,
  testWhatIsLeft,
} from './testing/tenants.ts';

const FINALIZER = 'hsmsecret.hsm.j5t.io/finalizer';

giveEachTestATenant();

describe('the Secret', () => {
  test('is repaired, with the labels and annotations of others kept', async () => {
    await tenant.store(
      'db',
      { password: first },
      { description: 'old', labels: { tier: 'gold', team: 'a' } },
    );
    await tenant.create('db');
    await tenant.reaches('db', 'Synced');
    await kube.patch(secrets, tenant.ref('db'), {
      metadata: {
        labels: { theirs: '1', team: 'b', 'managed-by': null },
        annotations: { theirs: '1' },
        ownerReferences: null,
      },
      data: encoded({ password: 'edited', extra: 'x' }),
    });
    await tenant.holds('db', { password: first });
    expect((await tenant.secret('db')).metadata).toMatchObject({
      labels: { team: 'a', 'managed-by': 'hsm-secrets-operator' },
      ownerReferences: [{ name: 'db' }],
    });

    await tenant.store('db', { password: second }, { labels: { team: 'a' } });
    await tenant.holds('db', { password: second });
    const { labels, annotations } = (await tenant.secret('db')).metadata;
    expect(Object.keys(labels).toSorted()).toEqual(['hsm-path', 'managed-by', 'team', 'theirs']);
    expect(Object.keys(annotations).toSorted()).toEqual(['hsm.j5t.io/managed', 'theirs']);

    await kube.delete(secrets, tenant.ref('db'));
    await tenant.holds('db', { password: second });
  });

  test('is recreated for a new type, but only if the new one is valid', async () => {
    await tenant.sync('pull', { '.dockerconfigjson': `not json ${first}` });
    await kube.patch(secrets, tenant.ref('pull'), { metadata: { labels: { theirs: '1' } } });
    const old = await tenant.secret('pull');
    await tenant.edit('pull', { secretType: 'kubernetes.io/dockerconfigjson' });
    expect((await tenant.reaches('pull', 'InvalidSecret')).message).toContain('.dockerconfigjson');
    expect(await tenant.secret('pull')).toEqual(old);

    await tenant.store('pull', { '.dockerconfigjson': '{"auths":{}}' });
    await tenant.reaches('pull', 'Synced');
    const secret = await tenant.secret('pull');
    expect(secret).toMatchObject({
      type: 'kubernetes.io/dockerconfigjson',
      metadata: { labels: { theirs: '1' } },
    });
    expect(secret.metadata.uid).not.toBe(old.metadata.uid);
  });

  test('is kept when the API server would refuse its replacement', async () => {
    await tenant.sync('db', { password: first });
    const old = await tenant.secret('db');
    const secretAnnotations = Object.fromEntries(
      ['a', 'b', 'c', 'd', 'e'].map((name) => [name, 'x'.repeat(60_000)]),
    );
    await tenant.edit('db', { secretType: 'example.com/other', secretAnnotations });
    expect((await tenant.reaches('db', 'InvalidSecret')).message).toContain('metadata.annotations');
    expect(await tenant.secret('db')).toEqual(old);
    await tenant.remove('db');
  });

  test('moves when secretName changes', async () => {
    await tenant.sync('db', { password: first });
    await tenant.edit('db', { secretName: 'renamed' });
    expect((await tenant.reaches('db', 'Synced')).status.secretRef.name).toBe('renamed');
    expect(await tenant.data('renamed')).toEqual({ password: first });
    expect(await tenant.secret('db')).toBeUndefined();
  });

  test('of someone else stays untouched, until it goes', async () => {
    const theirs = await tenant.createSecret('db', { password: 'theirs' });
    await tenant.store('db', { password: first });
    await tenant.create('db');
    const { status } = await tenant.reaches('db', 'SecretConflict');
    expect(status.conditions).toMatchObject([{ status: 'False' }, { type: 'Stalled' }]);
    expect(status.secretChecksum).toBeUndefined();
    expect(await tenant.secret('db')).toEqual(theirs);
    await kube.delete(secrets, tenant.ref('db'));
    await tenant.holds('db', { password: first });
  });

  test('of another HSMSecret is not fought over', async () => {
    await tenant.sync('db', { password: first });
    await tenant.create('rival', { path: tenant.path('db'), secretName: 'db' });
    expect((await tenant.reaches('rival', 'SecretConflict')).message).toContain('HSMSecret db');
    await waitForQuiet(sandbox);
    await tenant.remove('rival');
    expect(await tenant.data('db')).toEqual({ password: first });
  });
});

describe('creationPolicy', () => {
  test('Adopt takes over a Secret once it has opted in', async () => {
    const theirs = await tenant.createSecret('db', { old: 'x' }, { labels: { theirs: '1' } });
    await tenant.store('db', { password: first });
    await tenant.create('db', { creationPolicy: 'Adopt' });
    await tenant.reaches('db', 'SecretConflict');
    expect(await tenant.secret('db')).toEqual(theirs);
    await kube.patch(secrets, tenant.ref('db'), { metadata: optedIn('adopt') });
    await tenant.holds('db', { password: first });
    expect((await tenant.secret('db')).metadata).toMatchObject({
      uid: theirs.metadata.uid,
      labels: { theirs: '1' },
      ownerReferences: [{ name: 'db', controller: true }],
    });
  });

  test('Adopt removes the copy of the values that kubectl apply left, and Merge leaves it', async () => {
    const applied = async (name, to, creationPolicy) => {
      const metadata = { ...tenant.ref(name), ...optedIn(to) };
      const input = JSON.stringify({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata,
        stringData: { key: 'applied' },
      });
      await sandbox.kubectl(['apply', '-f', '-'], { input });
      await tenant.sync(name, { password: first }, { creationPolicy });
      return JSON.stringify((await tenant.secret(name)).metadata.annotations);
    };
    expect(await applied('whole', 'adopt', 'Adopt')).not.toContain('applied');
    expect(await applied('shared', 'merge', 'Merge')).toContain('last-applied-configuration');
  });

  test('Merge keeps to its own keys, stops writing, and takes them away again', async () => {
    await tenant.store('db', { password: first, old: 'x' });
    await tenant.create('db', { creationPolicy: 'Merge', secretLabels: { ours: '1' } });
    await tenant.reaches('db', 'TargetNotFound');
    await tenant.createSecret('db', {});
    await tenant.reaches('db', 'SecretConflict');
    await kube.patch(secrets, tenant.ref('db'), { metadata: optedIn('merge') });
    await tenant.holds('db', { password: first, old: 'x' });
    await waitForQuiet(sandbox);

    const theirs = Object.fromEntries(['a', 'b', 'c', 'd', 'e', 'f'].map((key) => [key, 'theirs']));
    const since = sandbox.audit.mark();
    await kube.patch(secrets, tenant.ref('db'), { data: encoded(theirs) });
    await waitForQuiet(sandbox);
    expect(await tenant.requests(since)).not.toContain('patch secrets');

    await tenant.store('db', { password: second });
    await tenant.holds('db', { ...theirs, password: second });
    await kube.patch(secrets, tenant.ref('db'), { data: { password: null } });
    await tenant.holds('db', { ...theirs, password: second });
    const { status } = await tenant.reaches('db', 'Synced');
    expect(status.secretChecksum).toBe(status.hsmChecksum);

    await tenant.remove('db');
    const { metadata, data } = await tenant.secret('db');
    expect(data).toEqual(encoded(theirs));
    expect([metadata.labels, metadata.annotations]).toEqual([undefined, optedIn('merge').annotations]);
  });

  test('Merge never writes into a credential for the cluster', async () => {
    const theirs = await tenant.createSecret('db', {}, optedIn('merge'), {
      type: 'bootstrap.kubernetes.io/token',
    });
    await tenant.store('db', { 'token-secret': first });
    await tenant.create('db', { creationPolicy: 'Merge' });
    await tenant.reaches('db', 'InvalidSecret');
    expect(await tenant.secret('db')).toEqual(theirs);
  });

  test('a merged key that the type needs does not block deletion', async () => {
    await tenant.createSecret('tls', { 'tls.crt': '', 'tls.key': '' }, optedIn('merge'), {
      type: 'kubernetes.io/tls',
    });
    await tenant.sync('tls', { 'tls.key': first }, { creationPolicy: 'Merge' });
    await tenant.remove('tls');
    await eventually(async () =>
      expect(await tenant.events()).toContainEqual(expect.stringContaining('KeysLeft')),
    );
  });
});

describe("the predecessor's leftovers", () => {
  const labelsFor = (path) => ({ labels: { 'managed-by': 'hsm-secrets-operator', 'hsm-path': path } });
  const ref = (name) => ({ namespace: sandbox.namespace, name });
  const leave = async (name, path) => {
    const secret = await kube.create(secrets, {
      metadata: { ...ref(name), ...labelsFor(path) },
      data: encoded({ password: 'old' }),
    });
    await kube.create(hsmSecrets, { metadata: { ...ref(name), finalizers: [FINALIZER] }, spec: {} });
    const status = {
      hsmChecksum: 'sha256:00',
      deviceSyncStatus: [{ deviceName: 'old', checksum: 'sha256:00', version: 3 }],
    };
    await kube.patch(hsmSecrets, ref(name), { status }, { subresource: 'status' });
    await kube.patch(hsmSecrets, ref(name), { spec: { parentRef: sandbox.parentRef } });
    return secret;
  };
  const reasonOf = async (name) => readyCondition(await kube.get(hsmSecrets, ref(name))).reason;

  test('a Secret labelled for this path is taken over in place, and the finalizer released', async () => {
    await tenant.rest.replaceSecret('legacy', { data: { password: first } });
    const { uid } = (await leave('legacy', 'legacy')).metadata;
    await eventually(async () => expect(await reasonOf('legacy')).toBe('Synced'));
    expect((await kube.get(hsmSecrets, ref('legacy'))).metadata.finalizers).toBeUndefined();
    expect(await kube.get(secrets, ref('legacy'))).toMatchObject({
      metadata: { uid, ownerReferences: [{ name: 'legacy' }] },
      data: encoded({ password: first }),
    });
  });

  test('one labelled for another path is not', async () => {
    await tenant.rest.replaceSecret('mislabelled', { data: { password: first } });
    const secret = await leave('mislabelled', 'other');
    await eventually(async () => expect(await reasonOf('mislabelled')).toBe('SecretConflict'));
    await sandbox.kubectl(['delete', 'hsmsec', 'mislabelled', '-n', sandbox.namespace]);
    expect(await kube.get(secrets, ref('mislabelled'))).toEqual(secret);
  });

  test('the finalizer is honoured with nothing on the token', async () => {
    await leave('unstored', 'unstored');
    await eventually(async () => expect(await reasonOf('unstored')).toBe('SecretNotFound'));
    expect(JSON.stringify((await kube.get(hsmSecrets, ref('unstored'))).status)).not.toContain('sha256:');
    await sandbox.kubectl(['delete', 'hsmsec', 'unstored', '-n', sandbox.namespace]);
    expect(await kube.get(secrets, ref('unstored'))).toBeUndefined();
  });
});

testWhatIsLeft();

test('unrelated Secrets take no memory', async () => {
  const { pid } = sandbox.operators[0].process;
  const before = residentMiB(pid);
  const blob = randomBytes(1024 * 1024 - 16);
  for (let index = 0; index < 91; index++) await tenant.createSecret(`unrelated-${index}`, { blob });
  // A conflict is what makes the operator watch the Secrets of others.
  await tenant.store('unrelated-0', { password: first });
  await tenant.create('unrelated-0');
  await tenant.reaches('unrelated-0', 'SecretConflict');
  expect(residentMiB(pid) - before).toBeLessThan(45);
});
