import { randomBytes } from 'node:crypto';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';

const PEM = '-----BEGIN KEY-----\nTUlJRQ==\n-----END KEY-----';

let sandbox;
let hsm;

beforeAll(async () => {
  sandbox = await startSandbox();
  hsm = pluginOn(sandbox);
});
afterAll(() => sandbox?.stop());

const valuesAt = async (path) => (await hsm.json(`get ${path}`)).data;
const bytesAt = async (path, key) => (await hsm.run(`get ${path} --key ${key} --raw`)).stdoutBytes;
const secretData = async (namespace, name) => (await sandbox.kube.get(secrets, { namespace, name }))?.data;

describe('create and update', () => {
  test('setting one key leaves the others alone, even one that looks like base64', async () => {
    await hsm.run('create merge --from-literal user=admin123 --from-literal password=one');
    await hsm.run('update merge --from-literal password=a=b');
    expect(await valuesAt('merge')).toEqual({ user: 'admin123', password: 'a=b' });

    await hsm.run('create merge --replace --from-literal only=x');
    expect(await valuesAt('merge')).toEqual({ only: 'x' });
    expect((await hsm.run('create merge --from-literal only=x')).stdout).toBe('merge is unchanged.\n');
  });

  test('update does not create', async () => {
    expect((await hsm.attempt('update nowhere --from-literal a=b')).code).toBe(3);
    expect((await hsm.attempt('get nowhere')).code).toBe(3);
  });

  test('writers that merge different keys at once lose none', async () => {
    const keys = ['a', 'b', 'c', 'd'];
    await Promise.all(keys.map((key) => hsm.run(`create race --from-literal ${key}=${key}`)));
    expect(await valuesAt('race')).toEqual({ a: 'a', b: 'b', c: 'c', d: 'd' });
  });

  test('--if-version refuses to write over a newer version', async () => {
    const { version } = await hsm.json('create guarded --from-literal a=1');
    await hsm.run(`update guarded --from-literal a=2 --if-version ${version}`);
    const late = `update guarded --from-literal a=3 --if-version ${version}`;
    for (const line of [late, `${late} --dry-run`]) expect((await hsm.attempt(line)).code).toBe(6);
    expect(await valuesAt('guarded')).toEqual({ a: '2' });
  });

  test('--dry-run and --diff name keys and never values', async () => {
    await hsm.run(
      'create diff --from-literal same=hunter1 --from-literal gone=hunter2 --from-literal b=hunter3',
    );
    const change =
      'create diff --replace --from-literal same=hunter1 --from-literal b=hunter4 --from-literal new=hunter5';
    const dry = await hsm.run(`${change} --dry-run`);
    expect(dry.stdout).toBe('+new\n~b\n-gone\n');
    expect(await valuesAt('diff')).toHaveProperty('gone');

    const real = await hsm.run(`${change} --diff -v`);
    expect(real.stdout).toContain(dry.stdout);
    expect(dry.stderr + real.stdout + real.stderr).not.toContain('hunter');
    expect(await valuesAt('diff')).not.toHaveProperty('gone');
  });

  test('--generate stores a value that it does not print', async () => {
    const { stdout, stderr } = await hsm.run('create random --generate a --generate b=64');
    const { a, b } = await valuesAt('random');
    expect([a.length, b.length]).toEqual([32, 64]);
    expect(stdout + stderr).not.toContain(a);
  });
});

describe('values arrive exactly', () => {
  test("a piped value keeps its final newline, which is mentioned, unless it's trimmed", async () => {
    const { stderr } = await hsm.run('create piped --from-file kept=-', { input: 'token\n' });
    expect(stderr).toContain('ends with a newline');
    await hsm.run('create piped --from-file trimmed=- --trim-newline', { input: 'token\n\r\n' });
    await hsm.run('create piped --from-file bare=-', { input: 'token' });
    expect(await valuesAt('piped')).toEqual({ kept: 'token\n', trimmed: 'token\n', bare: 'token' });
    expect((await bytesAt('piped', 'bare')).toString()).toBe('token');
    expect((await hsm.run('get piped --key bare')).stdout).toBe('token\n');
  });

  test('a whole MiB of any bytes, from a file whose name suggests a format', async () => {
    const bytes = randomBytes(1024 * 1024);
    await hsm.run(`create large --from-file store=${await hsm.file(bytes, 'store.json')}`);
    expect((await bytesAt('large', 'store')).equals(bytes)).toBe(true);
    expect((await hsm.json('get large')).binaryData.store === bytes.toString('base64')).toBe(true);
    await hsm.run('delete large --force');
  });

  test.each([
    ['app.env', `# note\nexport pin=0123\n\nkey="${PEM}"\n__proto__=a#b`],
    ['app.json', `{"pin": 0123, "key": ${JSON.stringify(PEM)},\n"__proto__": "a#b"}`],
    ['app.yaml', `# note\npin: 0123\nkey: |-\n${PEM.replaceAll(/^/gm, '  ')}\n__proto__: a#b`],
  ])('%s, as Windows saves it', async (name, text) => {
    await hsm.file(`\uFEFF${text.replaceAll('\n', '\r\n')}`, name);
    await hsm.run(`create files/${name} --from-file ${name}`);
    const expected = { pin: '0123', key: PEM, ['__proto__']: 'a#b' };
    expect(await valuesAt(`files/${name}`)).toEqual(expected);
    expect(parse((await hsm.run(`get files/${name} -o yaml`)).stdout).data).toEqual(expected);
  });

  test.each([
    ['--from-env-file -', 'A=1\nhunter2', 'line 2'],
    ['--from-json-file -', '{"A": 1,\n"A": "hunter2"}', 'line 2'],
    ['--from-yaml-file -', 'A:\n  B: hunter2', 'line 1'],
    ['--from-literal hunter2', '', 'KEY=VALUE'],
    ['--from-literal a=b hunter2', '', 'quotes'],
    ['--from-litral=a=hunter2', '', 'unknown option'],
    ['--from-file a=hunter2', '', 'no such file'],
    ['--from-file a=-', '', 'empty'],
    ['--from-file a=/dev/zero', '', 'larger than 1 MiB'],
    ['--from-literal a=hunter2 --generate a', '', 'twice'],
    ['--generate a=hunter2', '', 'whole number'],
  ])('%s is refused with its cause and no value', async (flags, input, cause) => {
    const { code, stderr } = await hsm.attempt(`create refused ${flags}`, { input });
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(cause) });
    expect(stderr).not.toContain('hunter2');
  });
});

describe('on a terminal', () => {
  test('typed values are hidden, and a pasted block is refused rather than cut', async () => {
    const typed = await hsm.onTerminal('create typed --interactive', [
      ['Key', 'password\r'],
      ['Value of password', 'hunter 2\r'],
      ['Key', '\r'],
    ]);
    expect(typed.screen).not.toContain('hunter');
    const pasted = await hsm.onTerminal('create typed --from-file password=-', [['Value of', `${PEM}\r`]]);
    expect(pasted.code).toBe(2);
    expect(await valuesAt('typed')).toEqual({ password: 'hunter 2' });
  });

  test('stored text cannot drive it', async () => {
    const hostile = 'a\u001B]0;title\u0007\u009B2J\u202Eb\nforged';
    await hsm.run(['create', 'hostile', '--from-literal', `key=${hostile}`, '--description', hostile]);
    for (const line of [
      'list hostile',
      'get hostile',
      'get hostile --key key --raw',
      'get hostile -o yaml',
    ]) {
      const { screen } = await hsm.onTerminal(line);
      for (const part of ['\u001B]', '\u0007', '\u009B', '\u202E', '\nforged'])
        expect(screen).not.toContain(part);
    }
    expect(await valuesAt('hostile')).toEqual({ key: hostile });
    expect(parse((await hsm.run('get hostile --key key -o yaml')).stdout)).toEqual({ key: hostile });
  });
});

describe('reading and changing', () => {
  test('get and list describe without showing a value', async () => {
    await hsm.run('create shown/db --from-literal password=hunter2 --description Orders --label team=a');
    const [described, listed] = [
      (await hsm.run('get shown/db')).stdout,
      (await hsm.run('list shown/')).stdout,
    ];
    expect(described).toMatch(/Description: +Orders\nLabels: +team=a\nKeys: +password\n/);
    expect(listed).toMatch(/^PATH .*\nshown\/db +1 .* Orders\n$/);
    expect(described + listed).not.toContain('hunter2');
    expect(await hsm.json('list shown/ --all-namespaces --show-devices')).toMatchObject({
      count: 1,
      secrets: ['shown/db'],
      deviceStatus: { totalDevices: 1 },
    });
    expect((await hsm.attempt('get shown/db --key absent')).code).toBe(3);
  });

  test('rename-key moves a value and never replaces one', async () => {
    await hsm.run('create renamed --from-literal a=1 --from-literal b=2');
    expect((await hsm.attempt('rename-key renamed a b')).code).toBe(6);
    await hsm.run('rename-key renamed a c');
    expect(await valuesAt('renamed')).toEqual({ b: '2', c: '1' });
  });

  test('history shows the version that rollback brings back', async () => {
    const first = await hsm.json('create undone --from-literal a=good');
    const second = await hsm.json('update undone --from-literal a=bad');
    expect((await hsm.run('history undone')).stdout).toMatch(
      new RegExp(`${second.version} +current .*\n${first.version} +previous`),
    );
    expect((await hsm.run('get undone --previous --key a')).stdout).toBe('good\n');
    await hsm.run('rollback undone');
    expect(await valuesAt('undone')).toEqual({ a: 'good' });
  });

  test('delete needs the path retyped, or --force', async () => {
    await hsm.run('create doomed --from-literal a=1 --from-literal b=2');
    expect((await hsm.attempt('delete doomed')).code).toBe(2);
    expect((await hsm.attempt('delete doomed', { input: 'yes\n' })).code).toBe(1);
    expect((await hsm.attempt(['delete', 'doomed', '--force', '--key', ''])).code).not.toBe(0);
    await hsm.run('delete doomed --key a --force');
    expect(await valuesAt('doomed')).toEqual({ b: '2' });
    await hsm.run('delete doomed', { input: 'doomed\n' });
    expect((await hsm.attempt('get doomed')).code).toBe(3);
  });

  test('completion offers commands, options and stored paths', async () => {
    await hsm.run('create tab/db --from-literal a=1');
    const offered = async (line) => (await hsm.run(`__complete ${line}`)).stdout;
    expect(await offered('mirror s')).toBe('status\nsync\n:4\n');
    expect(await offered('get x --ra')).toBe('--raw\n:4\n');
    expect(await offered('get -o json tab/')).toBe('tab/db\n:4\n');
    expect(await offered('restore ')).toBe(':0\n');
    expect((await hsm.run('completion bash')).stdout).toContain('__complete');
    expect((await hsm.run('version')).stdout).toMatch(/^kubectl-hsm \d+\.\d+\.\d+/);
  });
});

describe('--sync and grant', () => {
  test('the Secret is current when the command returns', async () => {
    const namespace = await sandbox.createNamespace();
    await hsm.run(`create ${namespace}/db --from-literal a=1 --sync ${namespace}`);
    expect(await secretData(namespace, 'db')).toEqual({ a: btoa('1') });
    await hsm.run(`update ${namespace}/db --from-literal a=2 --sync ${namespace}`);
    expect(await secretData(namespace, 'db')).toEqual({ a: btoa('2') });
  });

  test('nothing is written if the HSMSecret cannot be had', async () => {
    const namespace = await sandbox.createNamespace();
    await sandbox.kube.create(hsmSecrets, { metadata: { namespace, name: 'db' }, spec: { path: 'other' } });
    expect((await hsm.attempt(`create ${namespace}/db --generate a --sync ${namespace}`)).code).toBe(6);
    const missing = await hsm.attempt(`create ${namespace}/db --generate a --sync absent`);
    expect(missing.stderr).toContain('no namespace absent');
    expect((await hsm.attempt(`get ${namespace}/db`)).code).toBe(3);
  });

  test('a missing grant is named, and grant adds it once', async () => {
    const namespace = await sandbox.createNamespace();
    const rules = async () => (await sandbox.kube.get(hsmDevices, sandbox.device)).spec.access;
    const grant = `grant shared/db --to ${namespace}`;
    const denied = await hsm.attempt(`create shared/db --from-literal a=1 --sync ${namespace}`);
    expect(denied).toMatchObject({ code: 4, stderr: expect.stringContaining(`kubectl hsm ${grant}`) });

    const before = await rules();
    const rule = { paths: ['shared/db'], namespaces: [namespace] };
    expect(parse((await hsm.run(`${grant} --dry-run`)).stdout)).toEqual([rule]);
    expect(await rules()).toEqual(before);
    await hsm.run(grant);
    await hsm.run(grant);
    expect(await rules()).toEqual([...before, { ...rule, write: false }]);
    await eventually(async () => expect(await secretData(namespace, 'db')).toEqual({ a: btoa('1') }));
  });
});

describe('import', () => {
  const addSecret = (namespace, name, stringData, more = {}) =>
    sandbox.kube.apply(secrets, { stringData, ...more, metadata: { namespace, name, ...more.metadata } });

  test('stores Secrets by name, by label or all at once', async () => {
    const namespace = await sandbox.createNamespace();
    await addSecret(namespace, 'one', { a: '1' });
    await addSecret(namespace, 'two.tls', { b: '' }, { metadata: { labels: { app: 'x' } } });
    await addSecret(namespace, 'three', { c: '3' });
    await addSecret(namespace, 'release', { release: 'x' }, { type: 'helm.sh/release.v1' });
    const stored = async () =>
      (await hsm.json(`list ${namespace}/`)).secrets.map((path) => path.split('/')[1]);

    expect((await hsm.attempt(`import one absent --from-namespace ${namespace}`)).code).toBe(3);
    await hsm.run(`import --from-namespace ${namespace} --dry-run`);
    expect(await stored()).toEqual([]);
    await hsm.run(`import one --from-namespace ${namespace}`);
    await hsm.run(`import --from-namespace ${namespace} --selector app=x`);
    expect(await stored()).toEqual(['one', 'two.tls']);
    expect((await hsm.run(`import --from-namespace ${namespace}`)).stderr).toContain("Skipping Helm's");
    expect(await stored()).toEqual(['one', 'three', 'two.tls']);
    expect(await valuesAt(`${namespace}/two.tls`)).toEqual({ b: '' });
  });

  test('overwrites only when asked', async () => {
    const namespace = await sandbox.createNamespace();
    await addSecret(namespace, 'db', { a: 'cluster' });
    await hsm.run(`create ${namespace}/db --from-literal a=token`);
    expect((await hsm.attempt(`import --from-namespace ${namespace}`)).code).toBe(6);
    const overwrite = `import --from-namespace ${namespace} --overwrite`;
    expect((await hsm.onTerminal(overwrite, [['Overwrite 1 secret?', 'n\r']])).code).toBe(1);
    expect(await valuesAt(`${namespace}/db`)).toEqual({ a: 'token' });
    await hsm.run(overwrite);
    expect(await valuesAt(`${namespace}/db`)).toEqual({ a: 'cluster' });
  });
});
