import { randomBytes } from 'node:crypto';
import { OPT_IN, RECONCILE_ANNOTATION } from '@hsm/api/resources/delivery-fields';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { namespaces, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { residentMiB } from './bench/process-usage.ts';
import { ACCESS, createTenant, encoded, expectNoLeak, expectQuiet, planted } from './testing/tenant.ts';

const FINALIZER = 'hsmsecret.hsm.j5t.io/finalizer';
const [first, second] = [planted(), planted()];
let sandbox, kube, token, tenant;

beforeAll(async () => {
  sandbox = await startSandbox({ device: { access: ACCESS } });
  ({ kube } = sandbox);
  [{ token }] = sandbox.nodes;
});
afterAll(() => sandbox?.stop());
beforeEach(async () => {
  tenant = await createTenant(sandbox);
});

describe('a new HSMSecret', () => {
  test('gets its Secret for one write, one status and one event', async () => {
    const metadata = {
      description: 'Orders database',
      format: 'text',
      dataType: 'plaintext',
      source: 'vault',
      createdAt: '2026-01-01T00:00:00Z',
      labels: { team: 'orders', 'not valid': 'x', when: '12:00', 'managed-by': 'someone' },
    };
    await tenant.store('db', { username: 'app', password: first }, metadata);
    const since = sandbox.audit.mark();
    const own = { labels: { mine: 'yes' }, annotations: { mine: 'yes' } };
    const { uid } = (await tenant.create('db', { secretName: 'database' }, own)).metadata;
    const { status, metadata: stored } = await tenant.reaches('db', 'Synced');
    const secret = await tenant.secret('database');

    expect(secret).toMatchObject({ type: 'Opaque', data: encoded({ username: 'app', password: first }) });
    expect(secret.metadata.ownerReferences).toMatchObject([{ kind: 'HSMSecret', uid, controller: true }]);
    expect(secret.metadata.labels).toEqual({
      team: 'orders',
      'managed-by': 'hsm-secrets-operator',
      'hsm-path': expect.stringContaining(`${tenant.namespace}_db`),
    });
    expect(secret.metadata.annotations).toEqual({
      'hsm.j5t.io/description': 'Orders database',
      'hsm.j5t.io/format': 'text',
      'hsm.j5t.io/data-type': 'plaintext',
      'hsm.j5t.io/source': 'vault',
      'hsm.j5t.io/created-at': '2026-01-01T00:00:00Z',
      'hsm.j5t.io/managed': expect.any(String),
    });
    expect(stored.finalizers).toBeUndefined();
    expect(status).toMatchObject({
      observedGeneration: 1,
      syncStatus: 'InSync',
      lastSyncTime: expect.any(String),
      hsmChecksum: expect.stringMatching(/^hmac-/),
      secretChecksum: status.hsmChecksum,
      secretRef: { kind: 'Secret', name: 'database', uid: secret.metadata.uid },
      deviceSyncStatus: [{ deviceName: status.primaryDevice, status: 'InSync', online: true }],
      conditions: [{ type: 'Ready', status: 'True' }],
    });
    await expectQuiet(sandbox);
    expect((await tenant.requests(since)).toSorted()).toEqual([
      'create events',
      'create secrets',
      'update hsmsecrets status',
    ]);
    expect(await tenant.events()).toEqual([
      'SecretCreated: Created Secret database: added password, username',
    ]);
  });

  test('is left alone unless its parentRef names this operator', async () => {
    await tenant.store('db', { password: first });
    const strangers = [undefined, { name: 'another' }, { ...sandbox.parentRef, namespace: 'elsewhere' }];
    for (const [index, parentRef] of strangers.entries()) {
      await tenant.create(`stranger-${index}`, { parentRef, path: tenant.path('db') });
    }
    await tenant.create('db', { parentRef: { name: sandbox.parentRef.name } });
    await tenant.reaches('db', 'Synced');

    for (const index of strangers.keys()) {
      const resource = await tenant.resource(`stranger-${index}`);
      expect(resource.status.observedGeneration).toBe(-1);
      expect(readyCondition(resource)).toMatchObject({
        status: 'Unknown',
        message: expect.stringContaining('parentRef'),
      });
      expect(await tenant.secret(`stranger-${index}`)).toBeUndefined();
    }
  });

  test('needs no spec, and takes empty fields as unset', async () => {
    const items = [{ apiVersion: hsmSecrets.apiVersion, kind: 'HSMSecret', metadata: tenant.ref('bare') }];
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await sandbox.kubectl(['apply', '-f', '-'], { input });
    const bare = await tenant.resource('bare');
    expect(bare.spec).toMatchObject({ autoSync: true, secretType: 'Opaque', deletionPolicy: 'Delete' });
    expect(readyCondition(bare).reason).toBe('Unclaimed');

    const parentRef = { name: sandbox.parentRef.name, namespace: '' };
    await tenant.sync(
      'db',
      { password: first },
      { parentRef, secretName: '', secretType: '', syncInterval: 0 },
    );
    expect(await tenant.secret('db')).toMatchObject({ type: 'Opaque', data: encoded({ password: first }) });
  });

  test('says that another parentRef.kind has no effect, for as long as it is set', async () => {
    const parentRef = { ...sandbox.parentRef, kind: 'StatefulSet' };
    const { status } = await tenant.sync('db', { password: first }, { parentRef });
    expect(status.conditions[1]).toMatchObject({ type: 'ParentKindHonored', status: 'False' });
    await tenant.edit('db', { parentRef: { kind: null } });
    expect((await tenant.reaches('db', 'Synced')).status.conditions).toHaveLength(1);
  });

  test.each(['a', 'with.dots-1', 'constructor', `${'long-name.'.repeat(25)}end`])(
    'works by any legal name (%#)',
    async (name) => {
      const ref = { namespace: sandbox.namespace, name };
      const data = JSON.parse(`{"__proto__": "${first}", ".dot": "", "constructor": "x"}`);
      await tenant.rest.replaceSecret(name, { data });
      await kube.create(hsmSecrets, { metadata: ref, spec: { parentRef: sandbox.parentRef } });
      await sandbox.kubectl([
        'wait',
        '--for=condition=Ready',
        '--timeout=60s',
        '-n',
        ref.namespace,
        `hsmsec/${name}`,
      ]);
      expect(new Map(Object.entries((await kube.get(secrets, ref)).data))).toEqual(
        new Map(Object.entries(encoded(data))),
      );
    },
  );

  test('gets every byte of a Secret of 1 MiB', async () => {
    const blob = randomBytes(64 * 1024);
    const keys = Array.from({ length: 16 }, (_, index) => ({ key: 'blob', as: `copy-${index}` }));
    await tenant.sync('blob', { blob }, { keys });
    const values = Object.values((await tenant.secret('blob')).data);
    expect(values.filter((value) => value === blob.toString('base64'))).toHaveLength(16);
  });
});

describe('following the token', () => {
  test('a changed key changes, a removed key leaves, and the event names both', async () => {
    await tenant.sync('db', { username: 'app', password: first, old: 'x' });
    await tenant.store('db', { username: 'app', password: second });
    await tenant.holds('db', { username: 'app', password: second });
    await eventually(async () =>
      expect(await tenant.events()).toContain(
        'SecretUpdated: Updated Secret db: changed password; removed old',
      ),
    );
  });

  test('a change by another program arrives, and touches no path that starts alike', async () => {
    const [db, prod] = [tenant.path('db'), tenant.path('db-prod')];
    await token.writePlain({ [db]: { data: { password: first } }, [prod]: { data: { other: second } } });
    await tenant.create('db', { syncInterval: 2 });
    await tenant.create('db-prod');
    await tenant.holds('db', { password: first });
    await tenant.reaches('db-prod', 'Synced');
    const before = await tenant.secret('db-prod');

    await token.writePlain({ [db]: { data: { password: second } } });
    await tenant.holds('db', { password: second });
    await token.deletePlain(db);
    await tenant.reaches('db', 'SecretNotFound');
    expect(await tenant.secret('db-prod')).toEqual(before);
    expect(await tenant.data('db-prod')).toEqual({ other: second });
  });

  test('100 plain secrets of three keys are all whole', async () => {
    const all = Array.from({ length: 100 }, (_, index) => [
      `app-${index}`,
      { a: planted(), b: planted(), c: `${index}` },
    ]);
    await token.writePlain(Object.fromEntries(all.map(([name, data]) => [tenant.path(name), { data }])));
    await Promise.all(all.map(([name]) => tenant.create(name, { syncInterval: 2 })));
    for (const [name, data] of all) await tenant.holds(name, data);
    await token.deletePlain(...all.map(([name]) => tenant.path(name)));
    expect(await kube.list(secrets, { namespace: tenant.namespace })).toHaveLength(100);
  });

  test('a rotation reaches many resources, each with one status and one event', async () => {
    const names = Array.from({ length: 50 }, (_, index) => `app-${index}`);
    await tenant.store('db', { password: first });
    await Promise.all(names.map((name) => tenant.create(name, { path: tenant.path('db') })));
    for (const name of names) await tenant.reaches(name, 'Synced');
    await expectQuiet(sandbox, 0);
    const since = sandbox.audit.mark();
    const { version } = await tenant.store('db', { password: second });

    await eventually(async () => {
      const resources = await kube.list(hsmSecrets, { namespace: tenant.namespace });
      expect(resources.map(({ status }) => status.source.version)).toEqual(names.map(() => version));
    });
    await expectQuiet(sandbox, 0);
    const each = ['patch secrets', 'update hsmsecrets status', 'create events'];
    expect((await tenant.requests(since)).toSorted()).toEqual(names.flatMap(() => each).toSorted());
  });

  test('checksums tell where a key ends, and say nothing across resources', async () => {
    const before = await tenant.sync('db', { ab: 'c' });
    const twin = await tenant.sync('twin', { ab: 'c' });
    expect(twin.status.hsmChecksum).not.toBe(before.status.hsmChecksum);
    await tenant.store('db', { a: 'bc' });
    await eventually(async () => {
      const { status } = await tenant.resource('db');
      expect(status.hsmChecksum).not.toBe(before.status.hsmChecksum);
      expect(status.secretChecksum).toBe(status.hsmChecksum);
    });
  });

  test('autoSync false reads only for a spec change, a reconcile annotation or a repair', async () => {
    await tenant.sync('db', { password: '1' }, { autoSync: false });
    await tenant.create('witness', { path: tenant.path('db') });
    const rotate = async (password) => {
      const before = await tenant.data('db');
      await tenant.store('db', { password });
      await tenant.holds('witness', { password });
      await kube.patch(secrets, tenant.ref('db'), { metadata: { labels: { theirs: password } } });
      await expectQuiet(sandbox, 0);
      expect(await tenant.data('db')).toEqual(before);
    };

    await rotate('2');
    await kube.patch(hsmSecrets, tenant.ref('db'), {
      metadata: { annotations: { [RECONCILE_ANNOTATION]: 'now' } },
    });
    await tenant.holds('db', { password: '2' });
    await rotate('3');
    await tenant.edit('db', { syncInterval: 60 });
    await tenant.holds('db', { password: '3' });
    await rotate('4');
    await kube.patch(secrets, tenant.ref('db'), { data: encoded({ password: 'edited' }) });
    await tenant.holds('db', { password: '4' });
    expect(await tenant.reaches('db', 'Synced')).toMatchObject({
      spec: { autoSync: false },
      status: { lastHandledReconcile: 'now' },
    });
  });

  test('suspend pauses, and does not claim to be Ready', async () => {
    await tenant.sync('db', { password: first });
    await tenant.edit('db', { suspend: true });
    expect(readyCondition(await tenant.reaches('db', 'Suspended')).status).toBe('False');
    await tenant.store('db', { password: second });
    await expectQuiet(sandbox, 0);
    expect(await tenant.data('db')).toEqual({ password: first });
    await tenant.edit('db', { suspend: false });
    await tenant.holds('db', { password: second });
  });

  test('a missing path keeps the Secret, says so, and recovers', async () => {
    await tenant.create('db');
    await tenant.reaches('db', 'SecretNotFound');
    await tenant.store('db', { password: first });
    await tenant.reaches('db', 'Synced');
    await tenant.rest.deleteSecret(tenant.path('db'));
    const { status, message } = await tenant.reaches('db', 'SecretNotFound');
    expect(status).toMatchObject({
      lastError: message,
      conditions: [{ status: 'False' }, { type: 'Reconciling' }],
    });
    expect(await tenant.data('db')).toEqual({ password: first });
    await tenant.store('db', { password: second });
    await tenant.holds('db', { password: second });
  });
});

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
    await expectQuiet(sandbox, 0);
    await tenant.remove('rival');
    expect(await tenant.data('db')).toEqual({ password: first });
  });
});

describe('deleting', () => {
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
    await expectQuiet(sandbox, 0);
    expect((await tenant.secret('db')).metadata.ownerReferences).toBeUndefined();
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
    await expectQuiet(sandbox, 0);
    expect(await tenant.data('db')).toEqual({ password: first });
  });
});

test('bad input names its cause, and other resources carry on', async () => {
  await token.writePlain({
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

describe('with everything above in place', () => {
  test('an absent token changes no Secret and holds up no deletion', async () => {
    await tenant.sync('db', { password: first }, { sourceDeletionPolicy: 'Delete', syncInterval: 2 });
    await tenant.sync('kept', { password: first });
    await tenant.createSecret('merged', { theirs: '1' }, { annotations: { [OPT_IN.merge]: 'true' } });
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

  test('nothing is written at rest, across several rescans', () => expectQuiet(sandbox, 5000));

  test('a namespace goes without the operator, whose return writes no Secret or status', async () => {
    const doomed = await createTenant(sandbox);
    await doomed.sync('db', { password: first });
    await tenant.sync('frozen', { password: first }, { autoSync: false });
    await tenant.store('frozen', { password: second });
    await expectQuiet(sandbox, 0);
    const [{ process: operator }] = sandbox.operators;
    await operator.stop();
    await sandbox.kubectl(['delete', 'namespace', doomed.namespace]);

    const since = sandbox.audit.mark();
    await operator.start();
    await eventually(() => tenant.store('later', { password: first }));
    await tenant.sync('later', { password: first });
    await expectQuiet(sandbox, 0);
    const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
    const ours = writes.filter(({ objectRef }) => /^(hsm)?secrets$/.test(objectRef.resource));
    expect(ours.map(({ objectRef }) => objectRef.name)).toEqual(['later', 'later']);
    expect(await tenant.data('frozen')).toEqual({ password: first });
  });

  test('no value has leaked', () => expectNoLeak(sandbox));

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
});
