import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer as createHttpServer, request } from 'node:http';
import { connect as connectTcp } from 'node:net';
import { delimiter, join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect, createServer } from 'node:tls';
import { services } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';

const SHIPPED_ACCOUNT = 'hsm-secrets-operator-kubectl-hsm';

let sandbox;
let hsm;

beforeAll(async () => {
  sandbox = await startSandbox({ replicas: 2 });
  hsm = pluginOn(sandbox);
  await hsm.run('create health --from-literal a=hunter2');
});
afterAll(() => sandbox?.stop());

let bindings = 0;
const bind = (namespace, role, subject) =>
  sandbox.kubectl(['-n', namespace, 'create', 'rolebinding', `test-${bindings++}`, role, subject]);
const allowTunnel = (subject) => bind(sandbox.namespace, '--role=hsm-secrets-operator-tunnel', subject);
const whoIs = async (plugin, flags = '') => (await plugin.json(`auth status ${flags}`.trim())).user;

/** A ServiceAccount in a namespace of its own, with a role there. */
async function tenant(role) {
  const namespace = await sandbox.createNamespace();
  const token = await sandbox.serviceAccountToken(namespace, 'dev');
  const subject = `--serviceaccount=${namespace}:dev`;
  await allowTunnel(subject);
  if (role) await bind(namespace, `--clusterrole=hsm-secrets-operator-${role}`, subject);
  return { namespace, token, plugin: pluginOn(sandbox, await sandbox.writeKubeconfig(namespace, { token })) };
}

/** The sandbox's kubeconfig, with another user or other fields. */
async function kubeconfigWith(user, fields = {}) {
  const config = JSON.parse(await readFile(sandbox.kubeconfigPath, 'utf8'));
  config.users[0].user = user;
  return join(sandbox.dir, await hsm.file(JSON.stringify({ ...config, ...fields })));
}

describe('roles', () => {
  test("an editor works within the namespace's grant and nowhere else", async () => {
    const { namespace, plugin } = await tenant('editor');
    const create = `create ${namespace}/db --generate a --sync ${namespace}`;
    expect((await plugin.attempt(create)).code).toBe(4);
    await hsm.run(`grant ${namespace}/* --to ${namespace} --write`);
    await eventually(() => plugin.run(create));
    expect((await plugin.json('list')).secrets).toEqual([`${namespace}/db`]);
    for (const line of ['get health --key a', 'delete health --force', 'grant health --to default']) {
      expect((await plugin.attempt(line)).code).toBe(4);
    }
  });

  test('a viewer sees names and no values', async () => {
    const { namespace, plugin } = await tenant('viewer');
    await hsm.run(`create ${namespace}/db --generate password`);
    expect((await plugin.run(`get ${namespace}/db`)).stdout).toContain('password');
    expect((await plugin.attempt(`get ${namespace}/db --key password`)).code).toBe(4);
    expect((await plugin.run('doctor')).stdout).toContain('skip');
  });

  test('a secret named health needs a role like any other', async () => {
    const { plugin } = await tenant();
    expect(await plugin.attempt('get health --key a')).toMatchObject({ code: 4, stdout: '' });
    expect((await plugin.run('health')).stdout).toContain('healthy');
  });

  test('someone without the tunnel role is told what to ask for', async () => {
    const token = await sandbox.serviceAccountToken('default', 'stranger');
    const { code, stderr } = await pluginOn(sandbox, await kubeconfigWith({ token })).attempt('list');
    expect({ code, stderr }).toEqual({
      code: 4,
      stderr: expect.stringContaining('hsm-secrets-operator-tunnel'),
    });
  });
});

describe('kubeconfigs', () => {
  test('a credential plugin runs once, is told why, and may speak to the user', async () => {
    const script = await hsm.file(`
      console.error('Signing in');
      const { apiVersion, kind } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
      console.log(JSON.stringify({ apiVersion, kind, status: { token: process.env.TOKEN } }));`);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: process.execPath,
      args: [script],
      env: [{ name: 'TOKEN', value: sandbox.token }],
    };
    const result = await pluginOn(sandbox, await kubeconfigWith({ exec })).run('get health --key a');
    expect(result).toMatchObject({ stdout: 'hunter2\n', stderr: 'Signing in\n' });
  });

  test('a token file works', async () => {
    const tokenFile = await hsm.file(`${sandbox.token}\n`);
    expect(await whoIs(pluginOn(sandbox, await kubeconfigWith({ tokenFile })))).toBe('admin');
  });

  test('of several files the first wins, as it does for kubectl', async () => {
    const second = await kubeconfigWith({ token: 'wrong' }, { 'current-context': 'elsewhere' });
    const files = [join(sandbox.dir, 'absent'), sandbox.kubeconfigPath, second];
    expect(await whoIs(pluginOn(sandbox, files.join(delimiter)))).toBe('admin');
  });

  test('a broken one is named and not quoted', async () => {
    const broken = await hsm.attempt(`list --kubeconfig ${await hsm.file('users: [token: hunter2')}`);
    expect(broken).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^Error: .* near line 1 it is malformed\.\n$/),
    });
    expect((await hsm.attempt('list --context absent')).stderr).toContain('no usable context "absent"');
    expect((await pluginOn(sandbox, await kubeconfigWith({ token: 'wrong' })).attempt('list')).code).toBe(4);
  });

  test('an administrator with a client certificate needs no set-up', async () => {
    const certificate = { user: 'root', groups: ['system:masters'] };
    const plugin = pluginOn(sandbox, await sandbox.writeKubeconfig('root', { certificate }));
    expect((await plugin.run('get health --key a')).stdout).toBe('hunter2\n');
    expect(await whoIs(plugin)).toBe(`system:serviceaccount:${sandbox.namespace}:${SHIPPED_ACCOUNT}`);
  });

  test("someone who can merely mint tokens is not given the shipped account's rights", async () => {
    await bind(sandbox.namespace, '--clusterrole=edit', '--user=eve');
    const kubeconfig = await sandbox.writeKubeconfig('eve', { certificate: { user: 'eve', groups: [] } });
    const mark = await sandbox.audit.mark();
    for (const path of [kubeconfig, await kubeconfigWith({ token: sandbox.token, as: 'eve' })]) {
      expect(await pluginOn(sandbox, path).attempt('get health --key a')).toMatchObject({
        code: 4,
        stderr: expect.stringContaining('auth config --service-account'),
      });
    }
    expect(JSON.stringify(await sandbox.audit.entries({ since: mark }))).not.toContain(
      `${SHIPPED_ACCOUNT}/token`,
    );
  });

  test('a token that only a proxy in front of the cluster knows is enough for an administrator', async () => {
    const token = randomUUID();
    const { key, cert } = sandbox.certificate;
    const proxy = createServer({ key, cert }, (client) => {
      const cluster = connect({ host: '127.0.0.1', port: sandbox.port, ca: cert });
      client.on('data', (bytes) =>
        cluster.write(bytes.toString('latin1').replace(token, sandbox.token), 'latin1'),
      );
      client.on('close', () => cluster.destroy());
      pipeline(cluster, client, () => {});
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    try {
      const server = `https://127.0.0.1:${proxy.address().port}`;
      const plugin = pluginOn(sandbox, await sandbox.writeKubeconfig('proxied', { token, server }));
      expect(await whoIs(plugin)).toContain(SHIPPED_ACCOUNT);
    } finally {
      proxy.close();
    }
  });

  test('proxy-url and HTTPS_PROXY carry every connection', async () => {
    const targets = [];
    const proxy = createHttpServer().on('connect', ({ url, headers }, client) => {
      client.on('error', () => {});
      if (headers['proxy-authorization'] !== `Basic ${btoa('me:hunter2')}`) {
        return client.end('HTTP/1.1 407 Who is it\r\n\r\n');
      }
      targets.push(url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      return pipeline(client, connectTcp(sandbox.port, '127.0.0.1'), client, () => {});
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const proxyUrl = (password) => `http://me:${password}@127.0.0.1:${proxy.address().port}`;
    const get = async (cluster, HTTPS_PROXY = '') => {
      const path = await kubeconfigWith(
        { token: sandbox.token },
        { clusters: [{ name: 'sandbox', cluster }] },
      );
      const env = { HTTPS_PROXY, NO_PROXY: '', no_proxy: '' };
      return {
        ...(await pluginOn(sandbox, path).attempt('get health --key a', { env })),
        targets: targets.splice(0),
      };
    };
    const [address, name] = ['127.0.0.1', 'api.localhost'].map((host) => `${host}:${sandbox.port}`);
    const byAddress = {
      server: `https://${address}`,
      'certificate-authority-data': btoa(sandbox.certificate.cert),
    };
    const byName = { server: `https://${name}`, 'insecure-skip-tls-verify': true };
    const [good, bad] = ['hunter2', 'hunter3'].map(proxyUrl);
    try {
      // One connection serves the look-ups and then becomes the tunnel.
      const stdout = 'hunter2\n';
      expect(await get({ ...byAddress, 'proxy-url': good }, bad)).toMatchObject({
        stdout,
        targets: [address],
      });
      expect(await get(byName, good)).toMatchObject({ stdout, targets: [name] });
      // Like kubectl, the plugin reaches a loopback address directly.
      expect(await get(byAddress, good)).toMatchObject({ stdout, targets: [] });

      const refused = await get(byName, bad);
      expect(refused).toMatchObject({
        code: 5,
        stderr: expect.stringContaining('The proxy did not connect'),
      });
      const malformed = await get(byName, bad.replace('http', 'ftp'));
      expect(malformed).toMatchObject({ code: 2, stderr: expect.stringContaining('HTTPS_PROXY') });
      expect(refused.stderr + malformed.stderr).not.toContain('hunter3');
    } finally {
      proxy.close();
    }
  });

  test('auth config remembers a ServiceAccount until auth clear', async () => {
    const { namespace } = await tenant('viewer');
    const account = `system:serviceaccount:${namespace}:dev`;
    expect(await whoIs(hsm, `--service-account ${namespace}/dev`)).toBe(account);
    await hsm.run(`auth config --service-account dev --namespace ${namespace}`);
    const remembered = await whoIs(hsm).finally(() => hsm.run('auth clear'));
    expect([remembered, await whoIs(hsm)]).toEqual([account, 'admin']);
  });
});

describe('finding the operator', () => {
  test('a look-alike Service is never chosen by guessing', async () => {
    const namespace = await sandbox.createNamespace('aaa');
    const labels = {
      'app.kubernetes.io/part-of': 'hsm-secrets-operator',
      'app.kubernetes.io/component': 'api',
    };
    const metadata = { namespace, name: 'hsm-secrets-operator-api', labels };
    await sandbox.kube.create(services, { metadata, spec: { ports: [{ port: 8090 }] } });
    try {
      expect(await hsm.attempt('list')).toMatchObject({ code: 2, stderr: expect.stringContaining('aaa/') });
      await hsm.run(`list -n ${sandbox.namespace}`);
      await hsm.run('list', { env: { HSM_OPERATOR_NAMESPACE: sandbox.namespace } });
    } finally {
      await sandbox.kube.delete(services, metadata);
    }
  });

  test("a Service in another namespace gets no token unless the chart's binding names it", async () => {
    const namespace = await sandbox.createNamespace();
    const real = { namespace: sandbox.namespace, name: 'hsm-secrets-operator-api' };
    const { labels } = (await sandbox.kube.get(services, real)).metadata;
    const metadata = { namespace, name: 'other-api', labels };
    await sandbox.kube.create(services, { metadata, spec: { ports: [{ port: 8090 }] } });
    await sandbox.kube.patch(services, real, { metadata: { labels: null } });
    try {
      expect(await hsm.attempt('list')).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('confirm'),
      });
      const binding = 'create clusterrolebinding other-kubectl-hsm --clusterrole=view';
      await sandbox.kubectl([...binding.split(' '), `--serviceaccount=${namespace}:other-kubectl-hsm`]);
      expect((await hsm.attempt('list')).stderr).toContain(`kubectl -n ${namespace} get pods`);
    } finally {
      await sandbox.kube.patch(services, real, { metadata: { labels } });
      await sandbox.kube.delete(services, metadata);
    }
  });

  test("-n with a secret's namespace is explained", async () => {
    const { code, stderr } = await hsm.attempt('list -n default');
    expect({ code, stderr }).toEqual({
      code: 5,
      stderr: expect.stringContaining("the operator's namespace"),
    });
  });
});

describe('ui', () => {
  test('a one-time link signs in one page, and the kubeconfig token stays out of the browser', async () => {
    const { child, output, ended } = hsm.inBackground('ui --no-browser');
    try {
      const link = new URL(await eventually(() => output.stdout.includes('\n') && output.stdout.trim()));
      const body = JSON.stringify({ code: link.hash.replace('#code=', '') });
      const signIn = () => fetch(new URL('/web/session', link), { method: 'POST', body });
      const read = (headers) => fetch(new URL('/api/v1/hsm/secrets/health', link), { headers });

      expect(await (await fetch(link)).text()).toContain('<html');
      expect((await read({})).status).toBe(401);
      const { token } = await (await signIn()).json();
      expect(token).not.toBe(sandbox.token);
      expect((await (await read({ authorization: `Bearer ${token}` })).json()).data.data.a).toBe(
        btoa('hunter2'),
      );
      expect((await signIn()).status).toBe(401);
      await eventually(() => expect(output.stdout.trim().split('\n')).toHaveLength(2));

      const [rebound] = await once(request(link, { headers: { host: 'example.test' } }).end(), 'response');
      expect(rebound.resume().statusCode).toBe(403);
    } finally {
      child.kill('SIGINT');
    }
    expect(await ended).toBe(0);
  });
});

test('any running replica serves, and with none the plugin says so', async () => {
  await sandbox.operators[0].process.stop();
  expect((await hsm.run('get health --key a')).stdout).toBe('hunter2\n');
  await sandbox.operators[1].process.stop();
  expect(await hsm.attempt('get health --key a')).toMatchObject({ code: 5, stdout: '' });
  expect((await hsm.attempt('doctor')).stdout).toMatch(/FAIL Operator: pod .* is not Ready/);
});
