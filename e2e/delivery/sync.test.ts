import { randomBytes } from 'node:crypto';
import { RECONCILE_ANNOTATION } from '@hsm/api/resources/delivery-fields';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import { encoded, expectQuiet, planted, waitForQuiet } from '../testing/tenant.ts';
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
    await eventually(async () => expect(await tenant.requests(since)).toContain('create events'));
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
    await sandbox.nodes[0].token.writePlain({
      [db]: { data: { password: first } },
      [prod]: { data: { other: second } },
    });
    await tenant.create('db', { syncInterval: 2 });
    await tenant.create('db-prod');
    await tenant.holds('db', { password: first });
    await tenant.reaches('db-prod', 'Synced');
    const before = await tenant.secret('db-prod');

    await sandbox.nodes[0].token.writePlain({ [db]: { data: { password: second } } });
    await tenant.holds('db', { password: second });
    await sandbox.nodes[0].token.deletePlain(db);
    await tenant.reaches('db', 'SecretNotFound');
    expect(await tenant.secret('db-prod')).toEqual(before);
    expect(await tenant.data('db-prod')).toEqual({ other: second });
  });

  test('100 plain secrets of three keys are all whole', async () => {
    const all = Array.from({ length: 100 }, (_, index) => [
      `app-${index}`,
      { a: planted(), b: planted(), c: `${index}` },
    ]);
    await sandbox.nodes[0].token.writePlain(
      Object.fromEntries(all.map(([name, data]) => [tenant.path(name), { data }])),
    );
    await Promise.all(all.map(([name]) => tenant.create(name, { syncInterval: 2 })));
    for (const [name, data] of all) await tenant.holds(name, data);
    await sandbox.nodes[0].token.deletePlain(...all.map(([name]) => tenant.path(name)));
    expect(await kube.list(secrets, { namespace: tenant.namespace })).toHaveLength(100);
  });

  test('a rotation reaches many resources, each with one status and one event', async () => {
    const names = Array.from({ length: 50 }, (_, index) => `app-${index}`);
    await tenant.store('db', { password: first });
    await Promise.all(names.map((name) => tenant.create(name, { path: tenant.path('db') })));
    for (const name of names) await tenant.reaches(name, 'Synced');
    // Nothing waits for an event to be written.
    const eventsNumber = (count) => eventually(async () => expect(await tenant.events()).toHaveLength(count));
    await eventsNumber(names.length);
    await waitForQuiet(sandbox);
    const since = sandbox.audit.mark();
    const { version } = await tenant.store('db', { password: second });

    await eventually(async () => {
      const resources = await kube.list(hsmSecrets, { namespace: tenant.namespace });
      expect(resources.map(({ status }) => status.source.version)).toEqual(names.map(() => version));
    });
    await eventsNumber(2 * names.length);
    await waitForQuiet(sandbox);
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
      await waitForQuiet(sandbox);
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
    await waitForQuiet(sandbox);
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

testWhatIsLeft();
