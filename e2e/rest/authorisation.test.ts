import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { serviceAccounts } from '@hsm/runtime/kube/kinds';
import { RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { repositoryRoot } from '@hsm/testkit/repository';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createUser, send } from '../clients/rest-users.ts';

const VALUE = 'correct-horse-battery';
const forbidden = { code: 'forbidden' };

let sandbox;
let root;
const users = {};
const url = (route) => `${sandbox.operators[0].apiUrl}/api/v1${route}`;
const store = (path) => root.api.replaceSecret(path, { data: { password: VALUE, user: 'app' } });

beforeAll(async () => {
  const access = [
    { paths: ['{namespace}/*'], namespaceSelector: {} },
    { paths: ['team-a/own/*'], namespaces: ['team-a'], write: true },
    { paths: ['shared'], namespaceSelector: { matchLabels: { tier: 'gold' } } },
  ];
  sandbox = await startSandbox({ device: { access } });
  await sandbox.createNamespace('team-a', { tier: 'gold' });
  await sandbox.createNamespace('team-b');
  root = await createUser(sandbox, { role: 'admin' });
  for (const role of ['viewer', 'editor', 'admin']) {
    users[role] = await createUser(sandbox, { role, namespace: sandbox.namespace });
  }
  users.none = await createUser(sandbox);
  users.tenant = await createUser(sandbox, { role: 'admin', namespace: 'team-a' });
  for (const path of ['health', 'shared', 'team-a/db', 'team-a/own/x', 'team-b/db']) await store(path);
});
afterAll(() => sandbox?.stop());

describe('every route against every role', () => {
  const everyone = 'none tenant viewer editor admin';
  const put = { data: { password: 'new' } };
  const changes = [{ action: 'replace', path: 'target', ...put }];
  // `tenant` is an admin in a namespace that has no grant for the path used here.
  const ROUTES = [
    ['GET /info', everyone],
    ['GET /auth/whoami', everyone],
    ['GET /hsm/overview', 'tenant viewer editor admin'],
    ['GET /hsm/secrets', 'tenant viewer editor admin'],
    ['GET /hsm/devices', 'viewer editor admin'],
    ['GET /hsm/status', 'viewer editor admin'],
    ['GET /hsm/info', 'viewer editor admin'],
    ['GET /hsm/secrets/{path}/details', 'viewer editor admin'],
    ['GET /hsm/secrets/{path}/metadata', 'viewer editor admin'],
    ['GET /hsm/secrets/{path}/history', 'viewer editor admin'],
    ['GET /hsm/secrets/{path}', 'editor admin'],
    ['GET /hsm/secrets/{path}/checksum', 'editor admin'],
    ['PUT /hsm/secrets/{path}', 'editor admin', put],
    ['POST /hsm/secrets/{path}', 'editor admin', put],
    ['PATCH /hsm/secrets/{path}', 'editor admin', put],
    ['DELETE /hsm/secrets/{path}', 'editor admin'],
    ['DELETE /hsm/secrets/{path}/{key}', 'editor admin'],
    ['POST /hsm/secrets/{path}/rollback', 'editor admin'],
    ['POST /hsm/batch', 'editor admin', { changes }],
    ['GET /hsm/export', 'tenant admin'],
    ['POST /hsm/restore', 'admin', { changes }],
    ['POST /hsm/mirror/sync', 'admin'],
    // These name no real token, so an administrator gets as far as being told so.
    ['POST /hsm/secrets/{path}/keep', 'admin', { token: 'nobody' }, 404],
    ...['approve', 'forget', 'reindex', 'accept-damage', 'allow-pin-try', 'provision', 'unblock'].map(
      (action) => [`POST /hsm/tokens/{serial}/${action}`, 'admin', undefined, 404],
    ),
    ['POST /hsm/change-pin', 'admin', {}, 400],
  ].map(([route, allowed, body, refusal]) => ({ route, allowed: allowed.split(' '), body, refusal }));

  test('the table has every route, and only two take no token', async () => {
    const { paths } = JSON.parse(await readFile(join(repositoryRoot, 'docs/openapi.json'), 'utf8'));
    const operations = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace('/api/v1', '')}`),
    );
    const tested = ['GET /health', 'POST /auth/token', ...ROUTES.map(({ route }) => route)];
    expect(new Set(operations)).toEqual(new Set(tested));
  });

  test.each(ROUTES)('$route', async ({ route, allowed, body, refusal }) => {
    const [method, pattern] = route.split(' ');
    const path = pattern.replace('{path}', 'target').replace('{key}', 'user').replace('{serial}', 'nobody');
    expect(await send(url(path), { method, body })).toMatchObject({
      status: 401,
      code: 'MISSING_AUTH_HEADER',
    });

    await root.api.replaceSecret('target', { data: { older: 'version' } });
    let { version } = await store('target');
    for (const role of everyone.split(' ')) {
      const { status, text } = await users[role].send(method, path, body);
      const outcome = status < 300 ? 'done' : status;
      expect([role, outcome]).toEqual([role, allowed.includes(role) ? (refusal ?? 'done') : 403]);
      if (outcome === 'done') {
        ({ version } = await store('target'));
      } else {
        expect((await root.api.describeSecret('target')).version).toBe(version);
      }
      if (role === 'viewer') expect(text).not.toMatch(new RegExp(`${VALUE}|${btoa(VALUE)}|sha256:`));
    }
  });
});

describe('authentication', () => {
  test.each([
    ['Basic abc', 'INVALID_AUTH_FORMAT'],
    ['Bearer', 'INVALID_AUTH_FORMAT'],
    ['Bearer not-a-token', 'INVALID_TOKEN'],
  ])('refuses the header "%s"', async (authorization, code) => {
    expect(await send(url('/hsm/secrets'), { authorization })).toMatchObject({ status: 401, code });
  });

  test("takes tokens for the API server's audience or its own, and no other", async () => {
    const statusWith = async (token) =>
      (await send(url('/hsm/secrets'), { authorization: `Bearer ${token}` })).status;
    const mint = (audience) => sandbox.serviceAccountToken(sandbox.namespace, users.viewer.name, audience);
    expect(await statusWith(sandbox.token)).toBe(200);
    expect(await statusWith(await mint())).toBe(200);
    expect(await statusWith(await mint('vault.example'))).toBe(401);
  });

  test("the predecessor's token exchange gives a token with the account's own rights", async () => {
    const exchange = (body) => send(url('/auth/token'), { method: 'POST', body });
    const statusAs = async ({ token }) => {
      const { json } = await exchange({ k8s_token: token });
      expect(json.token_type).toBe('Bearer');
      expect((Date.parse(json.expires_at) - Date.now()) / 60_000).toBeCloseTo(30, -1);
      return (await send(url('/hsm/secrets'), { authorization: `Bearer ${json.token}` })).status;
    };
    expect([await statusAs(users.viewer), await statusAs(users.none)]).toEqual([200, 403]);
    expect(await exchange({})).toMatchObject({ status: 400, code: 'INVALID_REQUEST' });
    expect(await exchange({ k8s_token: 'x' })).toMatchObject({
      status: 401,
      code: 'TOKEN_GENERATION_FAILED',
    });
  });

  test('a secret named health needs the same rights as any other', async () => {
    expect((await send(url('/health'))).status).toBe(200);
    for (const route of ['/hsm/secrets/health', '/hsm/secrets/x/health', '/hsm/secrets/..%2F..%2Fhealth']) {
      expect((await send(url(route), { method: 'DELETE' })).status).toBe(401);
    }
    expect((await send(url('/hsm/secrets/health'))).status).toBe(401);
    await expect(users.viewer.api.readSecret('health')).rejects.toMatchObject(forbidden);
    expect((await users.editor.api.readSecret('health')).data.password).toBe(btoa(VALUE));
  });

  test('a removed binding and a deleted account stop working', async () => {
    const [unbound, deleted] = [
      await createUser(sandbox, { role: 'editor' }),
      await createUser(sandbox, { role: 'editor' }),
    ];
    await Promise.all([unbound.api.readSecret('shared'), deleted.api.readSecret('shared')]);
    await unbound.unbind();
    await sandbox.kube.delete(serviceAccounts, { namespace: sandbox.namespace, name: deleted.name });
    await eventually(() => expect(unbound.api.readSecret('shared')).rejects.toMatchObject(forbidden));
    await eventually(() =>
      expect(deleted.api.readSecret('shared')).rejects.toMatchObject({ code: 'INVALID_TOKEN' }),
    );
  });
});

describe('a role in another namespace', () => {
  test('lists, reads and backs up only what the device grants to that namespace', async () => {
    const { api } = users.tenant;
    const granted = ['shared', 'team-a/db', 'team-a/own/x'];
    expect((await api.listSecrets()).secrets).toEqual(granted);
    const [page] = await Array.fromAsync(api.exportSecrets());
    expect(page.secrets.map(({ path }) => path)).toEqual(granted);
    expect((await api.readSecret('shared')).data.password).toBe(btoa(VALUE));
    expect((await api.describeSecret('team-a/db')).rights).toEqual(['read']);
  });

  test('is refused in the same words whether or not the path exists', async () => {
    const [present, absent] = await Promise.all(
      ['team-b%2Fdb', 'team-b%2Fno'].map((path) => users.tenant.send('GET', `/hsm/secrets/${path}`)),
    );
    expect(present.status).toBe(403);
    expect(present.text.replace('team-b/db', 'team-b/no')).toBe(absent.text);
  });

  test('writes only where a rule says write', async () => {
    const { api } = users.tenant;
    const data = { data: { a: 'b' } };
    await api.replaceSecret('team-a/own/new', data);
    await api.deleteSecret('team-a/own/new');
    await expect(api.mergeSecret('team-a/db', data)).rejects.toMatchObject(forbidden);
    await expect(api.deleteSecret('shared')).rejects.toMatchObject(forbidden);
    expect(await api.whoami()).toMatchObject({
      rights: ['list', 'read', 'create', 'update', 'delete', 'backup', 'restore'],
      writable: [{ paths: ['team-a/own/*'] }],
    });
  });

  test.each(['batch', 'restore'])('writes none of a %s that has one forbidden path', async (method) => {
    const changes = ['team-a/own/first', 'team-b/db'].map((path) => ({
      action: 'replace',
      path,
      data: { a: 'b' },
    }));
    await expect(users.tenant.api[method](changes)).rejects.toMatchObject(forbidden);
    await expect(root.api.readSecret('team-a/own/first')).rejects.toMatchObject({ code: 'secret_not_found' });
  });

  test('sees its own resources, a count of the others, and no tokens', async () => {
    for (const namespace of ['team-a', 'team-b']) {
      const spec = { parentRef: sandbox.parentRef, path: 'shared' };
      await sandbox.kube.create(hsmSecrets, { metadata: { namespace, name: 'shared' }, spec });
    }
    await eventually(async () => {
      const { notReady } = await root.api.overview();
      expect(notReady).toMatchObject([{ namespace: 'team-b', reason: 'AccessDenied' }]);
    });
    expect(await users.tenant.api.overview()).toEqual({ devices: [], resources: 1, notReady: [] });
    expect(await users.tenant.api.describeSecret('shared')).toMatchObject({
      usedBy: [{ kind: 'HSMSecret', namespace: 'team-a', secretName: 'shared', ready: true }],
      usedByOthers: 1,
    });
  });
});

describe('separate rights', () => {
  const data = { data: { password: 'new' } };

  test('create does not overwrite, and update does not create', async () => {
    const creator = await createUser(sandbox, { role: { storedsecrets: ['create'] } });
    const updater = await createUser(sandbox, { role: { storedsecrets: ['update'] } });
    await expect(updater.api.replaceSecret('fresh', data)).rejects.toMatchObject(forbidden);
    const { version } = await creator.api.replaceSecret('fresh', data);
    await expect(creator.api.mergeSecret('fresh', data)).rejects.toMatchObject(forbidden);
    await expect(creator.api.mergeSecret('fresh', { ...data, ifVersion: version })).rejects.toMatchObject(
      forbidden,
    );
    expect((await updater.api.mergeSecret('fresh', { data: { other: 'x' } })).keys).toBe(2);
  });

  test('of several who may only create, one wins a new path', async () => {
    const { api } = await createUser(sandbox, { role: { storedsecrets: ['create'] } });
    const attempts = ['1', '2', '3', '4'].map((value) => api.replaceSecret('raced', { data: { value } }));
    const winners = (await Promise.allSettled(attempts)).filter(({ status }) => status === 'fulfilled');
    expect(winners).toHaveLength(1);
  });

  test('update does not delete by removing every key', async () => {
    const { api } = await createUser(sandbox, { role: { storedsecrets: ['update'] } });
    await store('two-keys');
    await api.mergeSecret('two-keys', { removeKeys: ['user'] });
    await expect(api.mergeSecret('two-keys', { removeKeys: ['password'] })).rejects.toMatchObject(forbidden);
  });

  test('a caller who may write but not read gets no checksum', async () => {
    const role = { storedsecrets: ['list', 'create', 'update', 'delete'] };
    const writer = await createUser(sandbox, { role });
    const hash = createHash('sha256').update('passwordnew').digest('hex');
    const replies = [await writer.send('PUT', '/hsm/secrets/summed', data)];
    for (const part of ['', '/checksum', '/details', '/history', '/metadata']) {
      replies.push(await writer.send('GET', `/hsm/secrets/summed${part}`));
    }
    expect(replies.map(({ status }) => status)).toEqual([201, 403, 403, 200, 200, 200]);
    expect(replies.map(({ text }) => text).join()).not.toContain(hash.slice(0, 8));
    expect((await root.api.readSecret('summed')).checksum).toBe(`sha256:${hash}`);
  });

  test('managing tokens gives no right to PINs or backups', async () => {
    const { api } = await createUser(sandbox, { role: { tokens: ['list', 'update'] } });
    const [{ serial }] = (await api.devices()).devices[0].tokens;
    await api.actOnToken(serial, 'reindex');
    await expect(api.actOnToken(serial, 'allow-pin-try')).rejects.toMatchObject(forbidden);
    await expect(api.exportSecrets().next()).rejects.toMatchObject(forbidden);
  });

  test("seeing tokens does not show the paths in a token's warnings", async () => {
    const { api } = await createUser(sandbox, { role: { tokens: ['list'] } });
    const [{ serial }] = (await api.devices()).devices[0].tokens;
    await sandbox.nodes[0].token.writePlain({ 'team-b/db': { data: { stray: 'x' } } });
    await root.api.actOnToken(serial, 'reindex');
    const shownTo = async (client) => JSON.stringify([await client.devices(), await client.overview()]);
    await eventually(async () => expect(await shownTo(root.api)).toContain('team-b/db'));
    expect(await shownTo(api)).toContain('There are warnings');
    expect(await shownTo(api)).not.toContain('team-b/db');
  });

  test('the tunnel role opens pods only in the operator namespace', async () => {
    const as = ['--namespace', sandbox.namespace];
    await sandbox.kubectl([
      'create',
      'rolebinding',
      'tunnel',
      `--role=${RELEASE}-tunnel`,
      `--user=${root.username}`,
      ...as,
    ]);
    const can = async (namespace) => {
      const question = [
        'auth',
        'can-i',
        'create',
        'pods',
        '--subresource=portforward',
        '--as',
        root.username,
      ];
      return (await sandbox.kubectl([...question, '-n', namespace], { allowFailure: true })).code === 0;
    };
    // The API server learns of a binding a moment later.
    await eventually(() => can(sandbox.namespace));
    expect(await can('team-a')).toBe(false);
  });
});

test('the log says who did what to which path, and holds no value or token', async () => {
  const { version } = await users.editor.api.replaceSecret('logged/db', { data: { password: VALUE } });
  await users.editor.api.readSecret('logged/db', { key: 'password' });
  await users.viewer.send('DELETE', '/hsm/secrets/logged%2Fdb');
  await eventually(async () => {
    const lines = (await sandbox.logs()).split('\n').filter((line) => /"Audit".*"logged\/db"/.test(line));
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([
      { user: users.editor.username, action: 'replaceSecret', version, outcome: 'ok' },
      { user: users.editor.username, action: 'readSecret', key: 'password', outcome: 'ok' },
      { user: users.viewer.username, action: 'deleteSecret', outcome: 'forbidden' },
    ]);
  });
  const logs = await sandbox.logs();
  for (const secret of [VALUE, btoa(VALUE), users.editor.token]) expect(logs).not.toContain(secret);
});

test('without the API server it says so, lets no stranger in, and then recovers', async () => {
  const { api } = await createUser(sandbox, { role: 'editor' });
  // The operator exits if the API server is slow to return.
  sandbox.operators[0].process.keepRunning();
  await sandbox.apiServer.kill();
  await expect(api.readSecret('shared')).rejects.toMatchObject({ code: 'auth_unavailable', status: 503 });
  await sandbox.apiServer.start();
  await eventually(async () => expect((await api.readSecret('shared')).path).toBe('shared'));
});
