import { configMaps } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import { encoded, expectNoLeak, optedIn, waitForQuiet } from '../testing/tenant.ts';
import { first, giveEachTestATenant, kube, sandbox, second, tenant } from './testing/tenants.ts';

giveEachTestATenant();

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
    await waitForQuiet(sandbox);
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

test('no value has leaked', () => expectNoLeak(sandbox));
