import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from '@hsm/testkit/eventually';
import { repositoryRoot } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';

const scratch = mkdtempSync(join(tmpdir(), 'hsm-cli-'));
const dir = join(scratch, "someone's sandbox");
const cli = join(repositoryRoot, 'packages/testkit/src/sandbox/cli.ts');

const sandbox = (...args: string[]) =>
  runCommand(process.execPath, [cli, ...args, '--dir', dir], { allowFailure: true });
const expectSuccess = async (...args: string[]) =>
  expect(await sandbox(...args)).toMatchObject({ code: 0, stderr: '' });

/** As a person would, from a shell that has nothing but the sandbox's `env`. */
async function shell(script: string) {
  return (await runCommand('sh', ['-ec', `. "$0/env"; ${script}`, dir], { env: { PATH: '/usr/bin:/bin' } }))
    .stdout;
}
const expectOpenTokens = (count: string) =>
  eventually(async () =>
    expect(await shell('kubectl get hsmdevice -A -o jsonpath={..availableTokens}')).toBe(count),
  );

afterAll(async () => {
  await sandbox('down');
  rmSync(scratch, { recursive: true });
});

test.each([
  [['unplug', '1'], 'No sandbox is running'],
  [['up', '--nodes', '0'], 'whole number'],
  [['up', '--token-from', scratch], 'must hold one SoftHSM token'],
  [['up', '--token-from', join(scratch, 'absent')], 'There is no folder'],
  [['restart', 'operator', '2'], 'Only an agent has a node'],
  [['restart', 'etcd'], 'operator, apiserver, agent'],
])('bad input (%#) is refused with its cause', async (args, message) => {
  expect(await sandbox(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});

test("up leaves another folder's files alone", async () => {
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'env'), 'mine');

  expect((await sandbox('up')).stderr).toContain("not a sandbox's folder");

  expect(readFileSync(join(dir, 'env'), 'utf8')).toBe('mine');
  rmSync(join(dir, 'env'));
});

test('a token with another PIN is refused before anything is changed', async () => {
  const { folder } = await createToken(join(scratch, 'other-pin'), { pin: '111111' });

  expect((await sandbox('up', '--token-from', folder)).stderr).toContain(
    "does not open with the sandbox's PIN",
  );

  expect(existsSync(join(dir, 'sandbox.json'))).toBe(false);
});

describe('a running sandbox', () => {
  const read = 'kubectl hsm get carried --key password --raw';
  let ups;
  beforeAll(async () => {
    const token = await createToken(join(scratch, 'token'));
    await token.writePlain({ carried: { data: { password: 'from-before' } } });
    const up = () => sandbox('up', '--nodes', '2', '--token-from', token.folder);
    ups = await Promise.all([up(), up()]);
  });

  test('is started by one of two ups at once, and the other is refused', () => {
    expect(ups.toSorted((a, b) => a.code - b.code)).toMatchObject([
      { code: 0, stderr: '' },
      { code: 1, stderr: expect.stringMatching(/is starting|already running/) },
    ]);
  });

  test('serves the copied token, with every command on the PATH', async () => {
    expect(await shell(read)).toBe('from-before');
    expect(await shell('node --version; helm version; hsm-token --help')).toMatch(/^v24\./);
  });

  test('refuses a second up, and a node that it lacks', async () => {
    expect((await sandbox('up')).stderr).toContain('already running');
    expect((await sandbox('unplug', '3')).stderr).toContain('no node 3');
  });

  test('unplugs and plugs a token', async () => {
    await expectSuccess('unplug', '2');
    await expectOpenTokens('1');
    await expectSuccess('plug', '2');
    await expectOpenTokens('2');
  });

  test.each([[['operator']], [['apiserver']], [['agent', '1']]])('restarts %j', async (target) => {
    await expectSuccess('restart', ...target);
    await eventually(async () => expect(await shell(read)).toBe('from-before'));
  });

  test('brings back an operator that dies', async () => {
    const { pid } = JSON.parse(readFileSync(join(dir, 'sandbox.json'), 'utf8'));
    const operatorPid = async () =>
      Number((await runCommand('pgrep', ['-P', String(pid), '-f', 'hsm-operator.js'])).stdout);
    const first = await operatorPid();

    process.kill(first, 'SIGTERM');

    await eventually(async () => expect(await operatorPid()).not.toBe(first));
    await eventually(async () => expect(await shell(read)).toBe('from-before'));
  });

  test('goes down leaving no process, and a new cluster can take its token', async () => {
    const { pid } = JSON.parse(readFileSync(join(dir, 'sandbox.json'), 'utf8'));
    const children = (await runCommand('pgrep', ['-P', String(pid)])).stdout.trim().split('\n');

    await expectSuccess('down');

    for (const child of children) expect(() => process.kill(Number(child), 0)).toThrow('ESRCH');
    expect(existsSync(join(dir, 'logs/operator.log'))).toBe(true);
    await expectSuccess('up', '--token-from', join(dir, 'node-1'));
    expect(await shell(read)).toBe('from-before');
  });
});
