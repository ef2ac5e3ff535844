import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request as plainRequest } from 'node:http';
import { get as tlsGet } from 'node:https';
import { MAX_REQUEST_BYTES, MAX_SECRET_BYTES } from '@hsm/api/limits';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { decodeValues, encodeValues } from '@hsm/api/rest/values';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import { RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createUser } from './clients/rest-users.ts';

let sandbox;
let admin;
let api;
let serials;

const clientOf = (replica, device) => restClient(sandbox, { replica, token: admin.token, device });
const textOf = async (path, query) => {
  const { data } = await api.readSecret(path, query);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
};
const expectAbsent = (path) =>
  expect(api.readSecret(path)).rejects.toMatchObject({ code: 'secret_not_found' });
const tokensAvailable = (count) =>
  eventually(
    async () => Object.values((await api.tokenAvailability()).devices).filter(Boolean).length === count,
  );

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 2,
    replicas: 2,
    prepare: (token) =>
      token.writePlain({ legacy: { data: { a: 'admin123', b: 'x' }, metadata: { description: 'Old' } } }),
  });
  admin = await createUser(sandbox, { role: 'admin' });
  ({ api } = admin);
  await tokensAvailable(2);
  const { tokens } = (await api.devices()).devices[0];
  serials = sandbox.nodes.map(({ name }) => tokens.find(({ node }) => node === name).serial);
});
afterAll(() => sandbox?.stop());

describe("the predecessor's routes", () => {
  test('write plain strings, read base64, and delete', async () => {
    const body = {
      label: 'ignored',
      mirror: true,
      data: { b: 'é', a: '1' },
      metadata: { description: 'Hi' },
    };
    expect(await admin.send('POST', '/hsm/secrets/old', body)).toMatchObject({
      status: 201,
      json: { success: true, data: { path: 'old', keys: 2 } },
    });
    const checksum = `sha256:${createHash('sha256').update('a1bé').digest('hex')}`;
    const read = async (route) => (await admin.send('GET', route)).data;
    expect(await read('/hsm/secrets/old')).toMatchObject({
      data: { a: 'MQ==', b: 'w6k=' },
      checksum,
      deviceCount: 2,
    });
    expect(await read('/hsm/secrets/old/checksum')).toEqual({ path: 'old', checksum });
    expect(await read('/hsm/secrets/old/metadata')).toEqual({ path: 'old', metadata: { description: 'Hi' } });
    expect(await read('/hsm/secrets?prefix=ol&page=3&page_size=0')).toMatchObject({
      secrets: ['old'],
      count: 1,
      prefix: 'ol',
    });

    expect(await admin.send('DELETE', '/hsm/secrets/old/a')).toMatchObject({
      status: 200,
      data: { key: 'a' },
    });
    expect(await admin.send('DELETE', '/hsm/secrets/old')).toMatchObject({
      status: 200,
      data: { path: 'old', devices: 2, deviceResults: { [serials[0]]: { success: true } } },
    });
    expect((await read('/hsm/secrets/old/metadata')).metadata.labels).toMatchObject({
      'sync.deleted': 'true',
    });
    expect((await read('/hsm/secrets')).secrets).not.toContain('old');
  });

  test.each([
    ['admin123', 'i\u0662\uFFFD]\uFFFD'],
    ['aGVsbG8=', 'hello'],
    ['aGVsbG8=\n', 'hello'],
  ])("refuse the old plugin's merge when it would turn %j into %j", async (kept, mangled) => {
    await api.replaceSecret('mangled', { data: { kept, empty: '' } });
    const post = (value) => admin.send('POST', '/hsm/secrets/mangled', { data: { kept: value, empty: '' } });
    expect(await post(mangled)).toMatchObject({ status: 400, code: 'invalid_secret' });
    expect((await textOf('mangled')).kept).toBe(kept);
    expect((await post(kept)).status).toBe(201);
    await api.replaceSecret('mangled', { data: { kept: mangled } });
  });

  test('describe the service and its tokens', async () => {
    expect(await api.health()).toMatchObject({
      status: 'healthy',
      replication_enabled: true,
      active_nodes: 2,
    });
    expect(await api.tokenAvailability()).toEqual({
      devices: { [serials[0]]: true, [serials[1]]: true },
      totalDevices: 2,
    });
    expect((await api.tokenInfo()).deviceInfos[serials[0]]).toMatchObject({
      SerialNumber: serials[0],
      Model: 'SoftHSM v2',
    });
    expect((await admin.send('POST', '/hsm/mirror/sync')).data).toMatchObject({
      triggered: true,
      reason: 'manual_api',
    });
    expect((await api.syncMirrors({ force: true })).reason).toBe('manual_api_force');
  });

  test.each([
    ['GET', '/hsm/secrets/none', undefined, 404, 'secret_not_found'],
    ['GET', '/hsm/secrets/none/metadata', undefined, 404, 'metadata_not_found'],
    ['GET', '/hsm/secrets/none/checksum', undefined, 404, 'checksum_not_found'],
    ['GET', '/hsm/secrets/', undefined, 400, 'missing_path'],
    ['DELETE', '/hsm/secrets/none', undefined, 200, undefined],
    ['DELETE', '/hsm/secrets/legacy/', undefined, 400, 'missing_key'],
    ['DELETE', '/hsm/secrets/legacy/none', undefined, 500, 'delete_key_failed'],
    ['POST', '/hsm/change-pin', '{', 400, 'invalid_request'],
    ['POST', '/hsm/change-pin', { new_pin: '111111' }, 400, 'missing_old_pin'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN }, 400, 'missing_new_pin'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN, new_pin: TOKEN_PIN }, 400, 'invalid_pin_change'],
    ['POST', '/hsm/change-pin', { old_pin: '000000', new_pin: '111111' }, 400, 'invalid_pin_change'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN, new_pin: '111111', dry_run: true }, 200, undefined],
  ])('%s %s %j gives %d %s', async (method, route, body, status, code) => {
    expect(await admin.send(method, route, body)).toMatchObject({ status, code });
  });
});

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
    await eventually(() => clientOf(1).listSecrets());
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

describe('a bad request', () => {
  const MARK = 'hunter2-hunter2';
  const good = { action: 'replace', path: 'guarded', data: { value: MARK } };
  const put = (body) => ['PUT', '/hsm/secrets/guarded', body];
  const batch = (changes) => ['POST', '/hsm/batch', { changes }];
  let version;
  beforeAll(async () => void ({ version } = await api.replaceSecret('guarded', { data: { value: 'kept' } })));

  test.each(
    [
      ['cut-off JSON', put(`{"data":{"value":"${MARK}`), 'parse_error'],
      ['bad UTF-8', put(Buffer.from('{"data":{"value":"\xff"}}', 'latin1')), 'parse_error'],
      ['half a surrogate pair', put('{"data":{"value":"\\ud800"}}'), 'parse_error'],
      ['deep nesting', put(`{"data":{"value":${'['.repeat(1e6)}${']'.repeat(1e6)}}}`), 'parse_error'],
      ['a number for a value', put({ data: { value: 123 } }), 'parse_error'],
      ['an object for a value', put({ data: { value: { MARK } } }), 'parse_error'],
      ['bad base64', put({ binaryData: { value: MARK } }), 'parse_error'],
      ['no body', put(undefined), 'invalid_secret'],
      ['no keys', put({ data: {} }), 'invalid_secret'],
      ['a key given twice', put({ data: { a: MARK }, binaryData: { a: '' } }), 'invalid_secret'],
      ['a key with a slash', put({ data: { 'a/b': MARK } }), 'invalid_secret'],
      ['an oversize text', put({ data: { value: 'x'.repeat(MAX_SECRET_BYTES + 1) } }), 'too_large'],
      ['oversize bytes', put({ binaryData: { value: 'AAAA'.repeat(2e6) } }), 'too_large'],
      [
        'a misspelt condition',
        ['PATCH', '/hsm/secrets/guarded', { data: good.data, ifversion: '1' }],
        'parse_error',
      ],
      [
        'a misplaced condition',
        ['PUT', '/hsm/secrets/guarded?ifVersion=1', { data: good.data }],
        'parse_error',
      ],
      [
        'a key named in the query of a delete',
        ['DELETE', '/hsm/secrets/guarded?key=other'],
        'invalid_request',
      ],
      [
        'a condition in the body of a delete',
        ['DELETE', '/hsm/secrets/guarded', { ifVersion: '1' }],
        'invalid_request',
      ],
      ['a broken URL', ['PUT', '/hsm/secrets/%zz', good], 'invalid_request'],
      ['a long path', ['PUT', `/hsm/secrets/${'a'.repeat(254)}`, good], 'invalid_secret'],
      ['an unknown device', ['PUT', '/hsm/secrets/guarded?device=none', good], 'device_not_found'],
      ['a batch with one bad path', batch([good, { ...good, path: 'a/../b' }]), 'invalid_secret'],
      ['a batch with one path twice', batch([good, good]), 'invalid_request'],
      ['a batch of millions', batch(Array.from({ length: 2e6 }, () => 0)), 'parse_error'],
    ].map(([name, request, code]) => ({ name, request, code })),
  )('with $name changes nothing', async ({ request, code }) => {
    const reply = await admin.send(request[0], request[1], request[2]);
    expect([Math.floor(reply.status / 100), reply.code]).toEqual([4, code]);
    expect(reply.text + (await sandbox.logs())).not.toContain(MARK);
    expect((await api.readSecret('guarded')).version).toBe(version);
  });

  test('that is too large is refused before its body is sent', async () => {
    const headers = { authorization: `Bearer ${admin.token}`, 'content-length': MAX_REQUEST_BYTES + 1 };
    const request = plainRequest(`${sandbox.operators[0].apiUrl}/api/v1/hsm/batch`, {
      method: 'POST',
      headers,
    });
    request.flushHeaders();
    const [response] = await once(request, 'response');
    request.destroy();
    expect(response.statusCode).toBe(413);
    const data = { value: 'x'.repeat(MAX_REQUEST_BYTES) };
    await expect(api.replaceSecret('guarded', { data })).rejects.toMatchObject({ code: 'too_large' });
  });
});

test("TLS is served under the Service's name with the published CA, and follows a renewal", async () => {
  const { kube, namespace } = sandbox;
  const { data } = await kube.get(configMaps, { namespace, name: `${RELEASE}-ca` });
  async function servedCertificate() {
    const request = tlsGet(`https://127.0.0.1:${sandbox.operators[1].apiTlsPort}/api/v1/hsm/secrets`, {
      agent: false,
      ca: data['ca.crt'],
      servername: `${RELEASE}-api.${namespace}.svc`,
      headers: { authorization: `Bearer ${admin.token}`, origin: 'https://elsewhere.example' },
    });
    const [response] = await once(request, 'response');
    const { serialNumber } = response.socket.getPeerCertificate();
    response.resume();
    expect(response.statusCode).toBe(200);
    expect(response.headers['cache-control']).toBe('no-store');
    expect(response.headers).not.toHaveProperty('access-control-allow-origin');
    return serialNumber;
  }
  const first = await servedCertificate();
  await kube.delete(secrets, { namespace, name: `${RELEASE}-operator-tls` });
  await eventually(async () => expect(await servedCertificate()).not.toBe(first));
  await tokensAvailable(2);
});

test('beside a device that cannot be read, a new path needs a device named', async () => {
  const ref = { namespace: sandbox.namespace, name: 'another' };
  const spec = {
    deviceType: 'Generic',
    nodeSelector: { nowhere: 'true' },
    pkcs11: { pinSecret: sandbox.pinSecret },
  };
  await sandbox.kube.create(hsmDevices, { metadata: ref, spec });
  await eventually(async () => (await api.devices()).devices.length === 2);
  const data = { data: { a: 'b' } };

  await expect(api.replaceSecret('placed', data)).rejects.toMatchObject({ code: 'device_required' });
  await expect(api.readSecret('placed')).rejects.toMatchObject({ code: 'no_agents' });
  await expect(api.exportSecrets().next()).rejects.toMatchObject({ code: 'device_required' });
  await clientOf(0, 'sandbox').replaceSecret('placed', data);
  expect((await api.mergeSecret('placed', data)).device).toBe(`${sandbox.namespace}/sandbox`);
  expect((await api.listSecrets()).warnings).toEqual([expect.stringContaining('another')]);

  await sandbox.kube.delete(hsmDevices, ref);
  await eventually(async () => (await api.devices()).devices.length === 1);
});

describe('when tokens are away', () => {
  test('replies say which tokens missed a change', async () => {
    await api.replaceSecret('partial', { data: { a: 'older' } });
    await sandbox.nodes[1].unplug();
    await tokensAvailable(1);
    expect(await api.replaceSecret('partial', { data: { a: 'newer' } })).toMatchObject({
      tokens: [serials[0]],
      missed: [{ token: serials[1] }],
    });
    expect(await admin.send('DELETE', '/hsm/secrets/cas')).toMatchObject({
      status: 206,
      data: { devices: 1, deviceResults: { [serials[1]]: { success: false } } },
    });
    const [{ mirror, tokens }] = (await api.overview()).devices;
    expect(mirror.differences.map(({ path }) => path)).toEqual(['cas', 'partial']);
    expect(tokens.find(({ serial }) => serial === serials[1])).toMatchObject({ available: false });
  });

  test('with none left, nothing is reported as empty or absent', async () => {
    await sandbox.nodes[0].unplug();
    await tokensAvailable(0);
    for (const route of ['/hsm/secrets', '/hsm/export', '/hsm/secrets/legacy', '/hsm/secrets/none/details']) {
      expect(await admin.send('GET', route)).toMatchObject({ status: 503, code: 'no_agents' });
    }
    await expect(api.deleteSecret('legacy')).rejects.toMatchObject({ code: 'no_agents' });
    await expect(api.syncMirrors()).rejects.toMatchObject({ code: 'mirror_unavailable' });
    expect((await api.health()).status).toBe('degraded');
  });

  test('a stale copy is not served or backed up until a person keeps it', async () => {
    await sandbox.nodes[1].plug();
    await tokensAvailable(1);
    await expect(api.readSecret('partial')).rejects.toMatchObject({ code: 'device_stale' });
    const [page] = await Array.fromAsync(api.exportSecrets({ prefix: 'partial' }));
    expect(page).toMatchObject({ secrets: [], problems: [{ path: 'partial' }] });
    await expectAbsent('cas');
    expect(await textOf('partial', { token: serials[1] })).toEqual({ a: 'older' });
    await expect(textOf('partial', { token: serials[1], previous: true })).rejects.toMatchObject({
      status: 400,
    });
    await api.keepCopy('partial', serials[1]);
    expect(await textOf('partial')).toEqual({ a: 'older' });
  });
});
