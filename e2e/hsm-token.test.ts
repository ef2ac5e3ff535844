import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { eventually } from '@hsm/testkit/eventually';
import { builtPrograms } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';

const PROGRAM = builtPrograms['hsm-token'];

let root;
beforeAll(async () => {
  root = await mkdtemp(join(tmpdir(), 'hsm-token-test-'));
});
afterAll(() => rm(root, { recursive: true }));

const newToken = async (options) => createToken(await mkdtemp(join(root, 'token-')), options);
const newPico = async () => modelCard(await newToken());
const envOf = (token) => ({ ...token.env, HSM_MODULE: token.module, HSM_PIN: token.pin });
const attempt = (token, args, options = {}) =>
  runCommand(process.execPath, [PROGRAM, ...args], {
    allowFailure: true,
    ...options,
    env: { ...envOf(token), ...options.env },
  });
const run = (token, args, options) => attempt(token, args, { ...options, allowFailure: false });
const json = async (token, ...args) => JSON.parse((await run(token, [...args, '-o', 'json'])).stdout);
const labels = async (token) => (await token.readObjects()).map(({ label }) => label).toSorted();

async function file(name, content) {
  const path = join(await mkdtemp(join(root, 'file-')), name);
  await writeFile(path, content);
  return path;
}

test('stores, merges, rolls back and deletes secrets on a Pico', async () => {
  const token = await newPico();
  const keystore = randomBytes(100 * 1024);
  await run(token, ['put', 'orders/jks', '--from-file', 'store=-'], { input: keystore });
  await run(token, [
    'put',
    'orders/db',
    '--from-env-file',
    await file('.env', '\uFEFFuser=app\r\nempty=\r\n'),
  ]);
  await run(token, ['put', 'orders/db', '--from-literal', 'password=first']);
  await run(token, ['put', 'orders/db', '--from-literal', 'password=second']);

  const raw = await run(token, ['get', 'orders/jks', '--key', 'store', '--raw']);
  expect(raw.stdoutBytes.equals(keystore)).toBe(true);
  expect((await run(token, ['get', 'orders/db'])).stdout).toMatch(
    /Keys: +empty, password, user\n(?![^]*second)/,
  );
  expect((await run(token, ['get', 'orders/db', '--key', 'password', '--previous'])).stdout).toBe('first\n');

  await run(token, ['rollback', 'orders/db']);
  await run(token, ['delete', 'orders/db', '--key', 'user']);
  await run(token, ['delete', 'orders/jks']);
  expect((await json(token, 'get', 'orders/db')).data).toEqual({ empty: '', password: 'first' });
  expect((await run(token, ['list'])).stdout).toMatch(
    /^PATH .*\norders\/db +sealed +\S+ +empty, password\n$/,
  );
  expect(await json(token, 'info')).toMatchObject({
    name: token.serial,
    secrets: { sealed: 1, plain: 0, deleted: 1 },
    room: { totalObjects: 120, usedObjects: 3 },
  });
  expect((await run(token, ['verify'])).stdout).toBe('Read 1 secret whole.\n');
});

describe('refuses, and changes nothing,', () => {
  let token;
  beforeAll(async () => {
    token = await newPico();
    await run(token, ['put', 'db', '--from-literal', 'password=hunter2']);
    token.resetCounts();
  });

  test.each([
    ['a missing secret', ['get', 'other'], 3, /no secret at other/],
    ['a missing key', ['get', 'db', '--key', 'user'], 3, /has no key user/],
    ['deleting a missing key', ['delete', 'db', '--key', 'user'], 3, /has no key "user"/],
    ['a rollback with nothing before', ['rollback', 'db'], 3, /no previous version/],
    ['a bad path', ['put', 'password=hunter2', '--from-literal', 'k=v'], 2, /path/],
    ['no values', ['put', 'db'], 2, /at least one value/],
    ['a secret with no room', ['put', 'big', '--from-file', 'k=-'], 1, /no room/],
    ['a PIN as an argument', ['list', '--pin', 'hunter2'], 2, /--pin-file/],
    ['a module that is not there', ['list', '--module', '/no/such/module.so'], 2, /could not be loaded/],
    ['a token that is not there', ['list', '--token', 'other'], 1, /No token matches/],
  ])('%s', async (_, args, code, message) => {
    const result = await attempt(token, args, { input: randomBytes(300_000) });
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(message) });
    expect(result.stderr).not.toContain('hunter2');
    expect(token.counts().mutating).toBe(0);
  });

  test('a token that another of our processes holds', async () => {
    // It has the lock while it waits for its PIN.
    const holder = spawn(process.execPath, [PROGRAM, 'list', '--pin-file', '-'], {
      env: { ...process.env, ...envOf(token) },
    });
    const exited = once(holder, 'exit');
    try {
      await eventually(async () => (await readFile('/proc/locks', 'utf8')).includes(await lockInode(token)));
      const result = await attempt(token, ['delete', 'db']);
      expect(result).toMatchObject({ code: 5, stderr: expect.stringContaining('held by a running agent') });
    } finally {
      holder.stdin.end(token.pin);
    }
    expect(await exited).toEqual([0, null]);
  });
});

test('refuses a token that a running agent holds, and reads its secrets once it has stopped', async () => {
  await using sandbox = await startSandbox({
    prepare: (token) => token.writePlain({ db: { data: { user: 'app' } } }),
  });
  const [{ token, agent }] = sandbox.nodes;
  expect(await attempt(token, ['delete', 'db'])).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('held by a running agent'),
  });
  await agent.stop();
  expect((await run(token, ['get', 'db', '--key', 'user'])).stdout).toBe('app\n');
});

async function lockInode(token) {
  const { ino } = await stat(join(token.env.HSM_LOCK_DIR, `hsm-token-${token.serial}.lock`));
  return `:${ino} `;
}

test('takes the PIN from a file as an editor saves it, tries a wrong one once, and keeps the last try', async () => {
  const token = await newPico();
  const pinFile = ['--pin-file', await file('pin', `\uFEFF${token.pin}\r\n`)];
  const wrong = { env: { HSM_PIN: '000000' } };
  expect((await attempt(token, ['list'], { env: { HSM_PIN: '' } })).stderr).toMatch(/--pin-file or HSM_PIN/);
  await run(token, ['list'], { env: { HSM_PIN: `\uFEFF${token.pin}\r` } });
  expect((await attempt(token, ['list'], { env: { HSM_PIN: `${token.pin} ` } })).code).toBe(2);
  for (const triesLeft of [2, 1, 1]) {
    expect((await attempt(token, ['list'], wrong)).code).toBe(4);
    expect(token.triesLeft).toBe(triesLeft);
  }
  expect((await attempt(token, ['list', ...pinFile], wrong)).stderr).toMatch(/--allow-final-try/);
  expect((await run(token, ['tokens'])).stdout).toMatch(new RegExp(`${token.serial} .* final`));
  await run(token, ['list', ...pinFile, '--allow-final-try'], wrong);
  expect(token.triesLeft).toBe(3);
});

test('seals plain objects, and unseals them for pkcs11-tool', async () => {
  const token = await newToken();
  await token.writePlain({
    db: { data: { user: 'app' }, metadata: { description: 'Orders' } },
    'db-prod': { data: { data: 'bare' }, metadata: {} },
  });
  const before = await labels(token);
  expect(await run(token, ['seal'])).toMatchObject({
    stdout: 'Sealed 2 secrets.\n',
    stderr: expect.stringContaining('Rotate'),
  });
  expect(await labels(token)).toEqual([expect.stringMatching(/^hsm1:\w{20}\/_metadata$/)]);

  await run(token, ['unseal']);
  expect(await labels(token)).toEqual(before);
  const read = ['--read-object', '--type', 'data', '--label', 'db/user'];
  const login = ['--module', token.module, '--login', '--pin', token.pin];
  expect((await runCommand('pkcs11-tool', [...login, ...read], { env: token.env })).stdout).toBe('app');
});

test('backs up one token and restores to another, overwriting only when asked', async () => {
  const [source, target] = await Promise.all([newToken(), newPico()]);
  await source.writePlain({
    db: { data: { 'odd key': Buffer.of(0, 255) }, metadata: { labels: { team: 'a' } } },
    'My Café/wi-fi': { data: { '\uFEFFkey': 'odd' } },
  });
  await run(source, ['put', 'api', '--from-literal', 'token=saved']);
  await run(target, ['put', 'api', '--from-literal', 'token=newer']);
  const archive = [
    join(root, 'secrets.age'),
    '--passphrase-file',
    await file('passphrase', 'correct horse\n'),
  ];
  await run(source, ['backup', ...archive]);

  expect((await attempt(target, ['restore', ...archive])).code).toBe(6);
  expect((await json(target, 'get', 'api')).data).toEqual({ token: 'newer' });
  expect(await json(target, 'get', 'db')).toMatchObject({
    binaryData: { 'odd key': 'AP8=' },
    metadata: { labels: { team: 'a' } },
  });
  expect((await json(target, 'get', 'My Café/wi-fi')).data).toEqual({ '\uFEFFkey': 'odd' });
  await run(target, ['restore', ...archive, '--overwrite']);
  expect((await json(target, 'get', 'api')).data).toEqual({ token: 'saved' });
});

test('reports a page that can be neither read nor destroyed, and works around it', async () => {
  const token = await newPico();
  await run(token, ['put', 'lost', '--generate', 'k=1000']);
  const [page] = await labels(token);
  await run(token, ['put', 'kept', '--generate', 'k=1000']);
  await token.breakObject(page);

  expect(await attempt(token, ['verify'])).toMatchObject({ code: 1, stdout: expect.stringContaining(page) });
  expect(await attempt(token, ['get', 'lost'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('may hold'),
  });
  const backup = ['backup', join(root, 'partial.age'), '--passphrase-file', await file('passphrase', 'x')];
  expect((await attempt(token, backup)).stderr).toMatch(/No file was written/);
  expect((await attempt(token, ['unseal'])).stderr).toMatch(/would be lost/);
  await run(token, ['put', 'kept', '--from-literal', 'k=new']);

  expect((await attempt(token, ['accept-damage'])).code).toBe(2);
  await run(token, ['accept-damage', '--yes']);
  expect((await attempt(token, ['get', 'lost'])).code).toBe(3);
  expect((await run(token, ['verify'])).stderr).toMatch(/set aside/);
});
