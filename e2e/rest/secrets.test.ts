import { randomBytes } from 'node:crypto';
import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { decodeValues, encodeValues } from '@hsm/api/rest/values';
import { eventually } from '@hsm/testkit/eventually';
import { describe, expect, test } from '@jest/globals';
import { admin, api, clientOf, expectAbsent, signInAsAdmin, textOf } from './testing/admin.ts';

signInAsAdmin({ nodes: 2, replicas: 2 });

describe('values and names', () => {
  test('bytes, empty values and awkward keys come back as they went in', async () => {
    const values = new Map([
      ['binary', Uint8Array.from({ length: 256 }, (_, byte) => byte)],
      ...['__proto__', 'constructor', 'metadata', 'tls.crt'].map((key) => [
        key,
        new TextEncoder().encode(key),
      ]),
      ['empty', new Uint8Array()],
    ]);
    const labels = JSON.parse('{"__proto__":"label"}');
    await api.replaceSecret('odd', { binaryData: encodeValues(values), metadata: { labels } });
    expect(decodeValues((await api.readSecret('odd')).data)).toEqual(values);
    expect(JSON.stringify((await api.describeSecret('odd')).metadata.labels)).toBe('{"__proto__":"label"}');
    expect(await textOf('odd', { key: 'metadata' })).toEqual({ metadata: 'metadata' });
    await expect(api.readSecret('odd', { key: 'toString' })).rejects.toMatchObject({ code: 'key_not_found' });
  });

  test('a path is never taken for a key or a route', async () => {
    await api.replaceSecret('app', { data: { metadata: 'key', history: 'key' } });
    await api.replaceSecret('app/metadata', { data: { value: 'path' } });
    expect(await textOf('app/metadata')).toEqual({ value: 'path' });
    expect(await admin.send('DELETE', '/hsm/secrets/app/metadata')).toMatchObject({ code: 'ambiguous_path' });
    await api.deleteSecret('app/metadata');
    expect(await textOf('app')).toEqual({ metadata: 'key', history: 'key' });
    await admin.send('DELETE', '/hsm/secrets/app/metadata');
    expect(await textOf('app')).toEqual({ history: 'key' });
    expect((await admin.send('GET', '/hsm/secrets/app/db')).json.error.message).toContain('%2F');
  });

  test('the longest path and the largest secret fit', async () => {
    const path = `${'a/'.repeat(126)}z`;
    const value = randomBytes(MAX_SECRET_BYTES).toString('base64');
    await api.replaceSecret(path, { binaryData: { value } });
    expect((await api.readSecret(path)).data.value === value).toBe(true);
    await api.deleteSecret(path);
  });
});

describe('merges and conditions', () => {
  test('a merge leaves alone a value that looks like base64, and the metadata it does not name', async () => {
    await api.mergeSecret('legacy', { data: { b: 'y' }, metadata: { source: 'test' } });
    expect(await textOf('legacy')).toEqual({ a: 'admin123', b: 'y' });
    expect((await api.describeSecret('legacy')).metadata).toMatchObject({
      description: 'Old',
      source: 'test',
    });
  });

  test('writers merging different keys through two replicas at once lose none', async () => {
    const keys = Array.from({ length: 24 }, (_, index) => `key-${index}`);
    await Promise.all(
      keys.map((key, index) => clientOf(index % 2).mergeSecret('raced', { data: { [key]: key } })),
    );
    await eventually(async () =>
      expect(await textOf('raced')).toEqual(Object.fromEntries(keys.map((key) => [key, key]))),
    );
  });

  test('of writers that expect one version, one wins', async () => {
    const { version: ifVersion } = await api.replaceSecret('cas', { data: { n: 'first' } });
    await eventually(() => clientOf(1).readSecret('cas'));
    const attempts = [0, 1, 0, 1].map((replica, n) =>
      clientOf(replica).mergeSecret('cas', { data: { n: `${n}` }, ifVersion }),
    );
    const codes = (await Promise.allSettled(attempts)).map(({ reason }) => reason?.code ?? 'won');
    expect(codes.filter((code) => code !== 'version_conflict')).toEqual(['won']);
    await eventually(async () => expect(await textOf('cas')).toEqual({ n: `${codes.indexOf('won')}` }));
    await expect(api.deleteSecret('cas', { ifVersion })).rejects.toMatchObject({ status: 409 });
    await expect(api.replaceSecret('cas', { data: { n: 'x' }, ifAbsent: true })).rejects.toMatchObject({
      status: 409,
    });
  });

  test('ifExists creates nothing', async () => {
    await expect(api.mergeSecret('never', { data: { a: 'b' }, ifExists: true })).rejects.toMatchObject({
      status: 404,
    });
    await expectAbsent('never');
  });

  test('history shows the previous version, and a rollback makes it a new one', async () => {
    const first = await api.replaceSecret('rolled', { data: { a: '1' } });
    await expect(api.rollback('rolled')).rejects.toMatchObject({ status: 404 });
    const second = await api.replaceSecret('rolled', { data: { b: '2' } });
    expect((await api.history('rolled')).versions).toMatchObject([
      { version: second.version, keys: ['b'], time: expect.stringMatching(/^\d{4}-/) },
      { version: first.version, keys: ['a'] },
    ]);
    expect(await textOf('rolled', { previous: true })).toEqual({ a: '1' });
    const third = await api.rollback('rolled', { ifVersion: second.version });
    expect([first.version, second.version]).not.toContain(third.version);
    expect(await textOf('rolled')).toEqual({ a: '1' });
  });
});

describe('batches and backups', () => {
  const replace = (path, extra) => ({ action: 'replace', path, data: { value: path }, ...extra });

  test('each change has its own result, in order', async () => {
    const { results, failed } = await api.batch([
      replace('batch/a'),
      replace('legacy', { ifAbsent: true }),
      { action: 'merge', path: 'batch/none', data: { a: 'b' }, ifExists: true },
      replace('batch/b'),
    ]);
    expect(results.map(({ path, error }) => [path, error?.code])).toEqual([
      ['batch/a', undefined],
      ['legacy', 'version_conflict'],
      ['batch/none', 'secret_not_found'],
      ['batch/b', undefined],
    ]);
    expect(failed).toBe(2);
  });

  test('an export pages through everything once, and a restore brings it back', async () => {
    const paths = Array.from({ length: 1100 }, (_, index) => `many/${1000 + index}`);
    const exported = () => Array.fromAsync(api.exportSecrets({ prefix: 'many/' }));
    await api.batch(paths.map((path) => replace(path, { metadata: { source: path } })));
    const pages = await exported();
    expect(pages).toMatchObject([{ total: 1100, problems: [] }, { problems: [] }]);
    const saved = pages.flatMap((page) => page.secrets);
    expect(saved.map(({ path }) => path)).toEqual(paths);

    const some = saved.slice(0, 3);
    await api.batch(some.map(({ path }) => ({ action: 'delete', path })));
    await api.restore(
      some.map(({ path, data, metadata }) => ({ action: 'replace', path, binaryData: data, metadata })),
    );
    expect((await exported())[0].secrets.slice(0, 3)).toMatchObject(
      some.map(({ path, data, metadata }) => ({ path, data, metadata })),
    );
  });
});
