import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { configMaps, daemonSets, deployments, secrets, statefulSets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { ACCESS, createTenant, encoded, expectNoLeak, expectQuiet, planted } from './testing/tenant.ts';
import { refuseWrites } from './testing/write-barrier.ts';

const [first, second] = [planted(), planted()];
const optedIn = (to) => ({ annotations: { [OPT_IN[to]]: 'true' } });
let sandbox, kube, tenant;

beforeAll(async () => {
  sandbox = await startSandbox({ device: { access: ACCESS } });
  ({ kube } = sandbox);
});
afterAll(() => sandbox?.stop());
beforeEach(async () => {
  tenant = await createTenant(sandbox, { writer: 'true' });
});

describe('shaping', () => {
  test('keys picks and renames, and a change to any other key writes nothing to the Secret', async () => {
    const keys = [
      { key: 'password', as: 'DB_PASSWORD' },
      { key: 'extra', optional: true },
    ];
    const marks = { secretLabels: { app: 'db' }, secretAnnotations: { 'example.com/note': 'hi' } };
    const { status } = await tenant.sync('db', { password: first, other: '1' }, { keys, ...marks });
    const before = await tenant.secret('db');
    expect(before.data).toEqual(encoded({ DB_PASSWORD: first }));
    expect(before.metadata).toMatchObject({
      labels: marks.secretLabels,
      annotations: marks.secretAnnotations,
    });

    await tenant.store('db', { password: first, other: '2' });
    await eventually(
      async () => (await tenant.resource('db')).status.source.version !== status.source.version,
    );
    expect(await tenant.secret('db')).toEqual(before);

    await tenant.store('db', { password: first, extra: 'x' });
    await tenant.edit('db', { secretLabels: null });
    await tenant.reaches('db', 'Synced');
    await tenant.holds('db', { DB_PASSWORD: first, extra: 'x' });
    expect((await tenant.secret('db')).metadata.labels.app).toBeUndefined();
  });

  test('a template follows its ConfigMap, and is stable while its inputs are', async () => {
    await tenant.store('db', { 'db-user': 'app', 'db.password': `${first}/@` });
    await tenant.create('db', {
      template: { url: '{{ scheme }}://{{ db-user }}:{{ db.password | urlescape }}@{{ host }}' },
      templateValues: [
        { name: 'scheme', value: 'postgres' },
        { name: 'host', configMapKeyRef: { name: 'address', key: 'host' } },
      ],
    });
    expect((await tenant.reaches('db', 'TemplateError')).message).toContain('ConfigMap address');
    await kube.create(configMaps, { metadata: tenant.ref('address'), data: { host: 'one' } });
    await tenant.holds('db', { url: `postgres://app:${first}%2F%40@one` });
    await kube.patch(configMaps, tenant.ref('address'), { data: { host: 'two' } });
    await tenant.holds('db', { url: `postgres://app:${first}%2F%40@two` });

    const before = await tenant.secret('db');
    await tenant.edit('db', { syncInterval: 31 });
    await tenant.reaches('db', 'Synced');
    expect(await tenant.secret('db')).toEqual(before);
  });

  test('a failed render names the cause and keeps the last good Secret', async () => {
    await tenant.sync(
      'db',
      { user: 'app', password: first },
      { template: { login: '{{ user }}:{{ password }}' } },
    );
    const good = await tenant.secret('db');
    await tenant.store('db', { password: second });
    expect((await tenant.reaches('db', 'KeyNotFound')).message).toContain('no key user');
    await tenant.edit('db', { template: { login: '{{ password | getHostByName }}' } });
    expect((await tenant.reaches('db', 'TemplateError')).message).toContain('getHostByName');
    await tenant.edit('db', { template: { login: '{{ .password }}' } });
    expect((await tenant.reaches('db', 'TemplateError')).message).toContain('write {{ password }}');
    expect(await tenant.secret('db')).toEqual(good);
  });

  test('an immutable Secret is recreated for new data, and thawed when the spec says so', async () => {
    await tenant.sync('db', { password: first }, { immutable: true });
    await tenant.store('db', { password: second });
    await tenant.holds('db', { password: second });
    expect((await tenant.secret('db')).immutable).toBe(true);
    await tenant.edit('db', { immutable: false });
    await tenant.reaches('db', 'Synced');
    expect((await tenant.secret('db')).immutable).toBeUndefined();
  });
});

describe('configMaps', () => {
  const publishing = (...entries) => ({ configMaps: entries.map((entry) => ({ name: 'trust', ...entry })) });
  const shows = (fields) =>
    eventually(async () => {
      const { data, binaryData } = (await tenant.configMap('trust')) ?? {};
      expect({ data, binaryData }).toEqual(fields);
    });

  test('publishes text and bytes, and goes with its resource without a finalizer', async () => {
    const der = Buffer.of(0xff, 0);
    const { metadata } = await tenant.sync(
      'ca',
      { 'ca.crt': 'pem', der },
      publishing({ key: 'ca.crt' }, { key: 'ca.der', from: 'der' }),
    );
    await shows({ data: { 'ca.crt': 'pem' }, binaryData: encoded({ 'ca.der': der }) });
    expect(metadata.finalizers).toBeUndefined();

    await tenant.store('ca', { 'ca.crt': der, der: 'text' });
    await shows({ data: { 'ca.der': 'text' }, binaryData: encoded({ 'ca.crt': der }) });
    await kube.delete(configMaps, tenant.ref('trust'));
    await shows({ data: { 'ca.der': 'text' }, binaryData: encoded({ 'ca.crt': der }) });
    await tenant.remove('ca');
    await eventually(async () => expect(await tenant.configMap('trust')).toBeUndefined());
  });

  test('leaves keys that others inject, even when the resource goes', async () => {
    await tenant.sync('ca', { 'ca.crt': 'one' }, publishing({ key: 'ca.crt' }));
    await kube.patch(configMaps, tenant.ref('trust'), { data: { injected: 'theirs' } });
    await tenant.store('ca', { 'ca.crt': 'two' });
    await shows({ data: { 'ca.crt': 'two', injected: 'theirs' } });
    await eventually(async () => expect((await tenant.resource('ca')).metadata.finalizers).toHaveLength(1));
    await sandbox.kubectl(['delete', 'hsmsec', 'ca', '-n', tenant.namespace, '--cascade=foreground']);
    await shows({ data: { injected: 'theirs' } });
    expect((await tenant.configMap('trust')).metadata.ownerReferences).toBeUndefined();
  });

  test('two resources share a ConfigMap, and one that wants a taken key gets a condition', async () => {
    await tenant.sync('a', { a: '1' }, publishing({ key: 'a' }));
    await tenant.sync('b', { b: '2' }, publishing({ key: 'b' }));
    await tenant.store('rival', { a: '3' });
    await tenant.create('rival', publishing({ key: 'a' }));
    expect((await tenant.reaches('rival', 'ConfigMapConflict')).message).toContain('HSMSecret a');
    await expectQuiet(sandbox, 0);
    await shows({ data: { a: '1', b: '2' } });
    expect(await tenant.data('rival')).toEqual({ a: '3' });

    await tenant.edit('a', { configMaps: null });
    await tenant.reaches('rival', 'Synced');
    await shows({ data: { a: '3', b: '2' } });
  });

  test("someone else's ConfigMap needs its opt-in", async () => {
    const theirs = await kube.create(configMaps, { metadata: tenant.ref('trust'), data: { theirs: '1' } });
    await tenant.store('ca', { 'ca.crt': 'pem' });
    await tenant.create('ca', publishing({ key: 'ca.crt' }));
    await tenant.reaches('ca', 'ConfigMapConflict');
    expect(await tenant.configMap('trust')).toEqual(theirs);
    await kube.patch(configMaps, tenant.ref('trust'), { metadata: optedIn('merge') });
    await shows({ data: { theirs: '1', 'ca.crt': 'pem' } });
    await tenant.remove('ca');
    await shows({ data: { theirs: '1' } });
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
    await expectQuiet(sandbox, 0);

    const theirs = Object.fromEntries(['a', 'b', 'c', 'd', 'e', 'f'].map((key) => [key, 'theirs']));
    const since = sandbox.audit.mark();
    await kube.patch(secrets, tenant.ref('db'), { data: encoded(theirs) });
    await expectQuiet(sandbox, 0);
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
    expect(await tenant.events()).toContainEqual(expect.stringContaining('KeysLeft'));
  });
});

describe('deletion', () => {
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

describe('generate', () => {
  const generate = [{ key: 'password', length: 20, alphabet: 'abc' }];

  test('an immutable Secret is created once, complete', async () => {
    await tenant.store('db', { username: 'app' });
    const since = sandbox.audit.mark();
    await tenant.create('db', { generate, immutable: true });
    await tenant.reaches('db', 'Synced');
    await expectQuiet(sandbox);
    const data = await tenant.data('db');
    expect(data).toEqual({ username: 'app', password: expect.stringMatching(/^[abc]{20}$/) });
    expect(await tenant.stored('db')).toEqual(data);
    const requests = await tenant.requests(since);
    expect(requests.filter((request) => /^(?!get).* secrets$/.test(request))).toEqual(['create secrets']);
  });

  test('resources that race get the same value', async () => {
    const names = Array.from({ length: 8 }, (_, index) => `racer-${index}`);
    await Promise.all(names.map((name) => tenant.create(name, { generate, path: tenant.path('db') })));
    await tenant.reaches(names[0], 'Synced');
    const stored = await tenant.stored('db');
    for (const name of names) await tenant.holds(name, stored);
    await expect(tenant.rest.readSecret(tenant.path('db'), { previous: true })).rejects.toThrow();
  });

  test('a write that the token refuses is named, and changes nothing', async () => {
    await tenant.store('db', { big: Buffer.alloc(MAX_SECRET_BYTES - 10) });
    await tenant.create('db', { generate });
    expect((await tenant.reaches('db', 'WriteRefused')).status.syncStatus).toBe('Error');
    expect(Object.keys(await tenant.stored('db'))).toEqual(['big']);
    await tenant.store('db', { small: '1' });
    await tenant.reaches('db', 'Synced');
  });

  test('needs a write grant', async () => {
    const reader = await createTenant(sandbox);
    await reader.create('db', { generate });
    expect((await reader.reaches('db', 'AccessDenied')).message).toContain('"write":true');
    await expect(reader.stored('db')).rejects.toThrow();
  });

  test('never replaces a value that a Secret holds, even inside a template or for another resource', async () => {
    await tenant.create('db', { generate, template: { url: 'db://{{ password }}' } });
    await tenant.reaches('db', 'Synced');
    const held = await tenant.data('db');
    await tenant.rest.deleteSecret(tenant.path('db'));
    await tenant.reaches('db', 'GenerateRefused');
    await tenant.create('newcomer', { generate, path: tenant.path('db') });
    await tenant.reaches('newcomer', 'GenerateRefused');
    expect(await tenant.data('db')).toEqual(held);

    await kube.delete(secrets, tenant.ref('db'));
    await tenant.reaches('newcomer', 'Synced');
    await tenant.holds('db', { url: `db://${(await tenant.stored('db')).password}` });
    expect(await tenant.data('db')).not.toEqual(held);
  });
});

describe('restart', () => {
  const createWorkload = (kind, name, pod = {}, container = {}) =>
    kube.create(kind, {
      metadata: tenant.ref(name),
      spec: {
        selector: { matchLabels: { name } },
        template: {
          metadata: { labels: { name } },
          spec: { containers: [{ name, image: 'example.invalid/app', ...container }], ...pod },
        },
      },
    });
  const rollouts = async () => {
    const all = await Promise.all(
      [deployments, statefulSets, daemonSets].map((kind) => kube.list(kind, { namespace: tenant.namespace })),
    );
    return Object.fromEntries(all.flat().map(({ metadata }) => [metadata.name, metadata.generation - 1]));
  };
  const rolledOut = (expected) =>
    eventually(async () => {
      expect(await rollouts()).toEqual(expected);
      expect((await tenant.resource('db')).status.restartPending).toBeUndefined();
    });

  test('one rollout for a burst of changes, and none for a first sync, a label or a repair', async () => {
    await createWorkload(deployments, 'env', {}, { envFrom: [{ secretRef: { name: 'db' } }] });
    await createWorkload(statefulSets, 'volume', { volumes: [{ name: 'db', secret: { secretName: 'db' } }] });
    await createWorkload(daemonSets, 'named');
    await createWorkload(deployments, 'other', {}, { envFrom: [{ secretRef: { name: 'db-prod' } }] });
    const workloads = [
      { kind: 'DaemonSet', name: 'named' },
      { kind: 'Deployment', name: 'absent' },
    ];
    await tenant.sync('db', { password: '0' }, { restart: { auto: true, workloads } });
    await tenant.edit('db', { secretLabels: { new: '1' } });
    await tenant.reaches('db', 'Synced');
    await kube.delete(secrets, tenant.ref('db'));
    await tenant.holds('db', { password: '0' });
    await expectQuiet(sandbox, 0);
    await rolledOut({ env: 0, volume: 0, named: 0, other: 0 });

    for (const password of '123') await tenant.store('db', { password });
    await tenant.holds('db', { password: '3' });
    await rolledOut({ env: 1, volume: 1, named: 1, other: 0 });
    await eventually(async () =>
      expect(await tenant.events()).toContain('WorkloadNotFound: There is no Deployment/absent to restart'),
    );
  });

  test('a workload that refuses its patch is named and tried again, and holds up no other', async () => {
    for (const name of ['frozen', 'free']) {
      await createWorkload(deployments, name, {}, { envFrom: [{ secretRef: { name: 'db' } }] });
    }
    await tenant.sync('db', { password: first }, { restart: { auto: true } });
    await refuseWrites(sandbox, "object.metadata.name == 'frozen'");
    await tenant.store('db', { password: second });
    await eventually(async () =>
      expect((await tenant.resource('db')).status.conditions).toMatchObject([
        { type: 'Ready', status: 'True' },
        { type: 'Restarted', status: 'False', message: expect.stringContaining('deployments/frozen') },
      ]),
    );
    expect(await rollouts()).toEqual({ frozen: 0, free: 1 });

    await refuseWrites(sandbox, 'false');
    await rolledOut({ frozen: 1, free: 1 });
    expect((await tenant.resource('db')).status.conditions).toHaveLength(1);
  });

  test("the operator's death loses no rollout, and its restart causes none", async () => {
    const [{ process: operator }] = sandbox.operators;
    await createWorkload(deployments, 'app');
    const { status } = await tenant.sync(
      'db',
      { password: first },
      { restart: { workloads: [{ kind: 'Deployment', name: 'app' }] } },
    );
    await tenant.store('db', { password: second });
    await tenant.holds('db', { password: second });
    await operator.kill();
    // As if it had died between the Secret and the status.
    await kube.patch(
      hsmSecrets,
      tenant.ref('db'),
      { status: { ...status, restartPending: null } },
      { subresource: 'status' },
    );
    await operator.start();
    await rolledOut({ app: 1 });

    await operator.restart();
    await eventually(() => tenant.store('later', { password: first }));
    await tenant.sync('later', { password: first });
    await expectQuiet(sandbox, 0);
    await rolledOut({ app: 1 });
  });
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

test('no value has leaked', () => expectNoLeak(sandbox));
