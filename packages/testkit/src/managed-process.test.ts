import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { eventually } from './eventually.ts';
import { ManagedProcess } from './managed-process.ts';
import { runCommand } from './run-command.ts';

const folder = mkdtempSync(join(tmpdir(), 'hsm-process-'));
afterAll(() => rmSync(folder, { recursive: true }));

test.each([
  ['sh', 'no such option'],
  ['no-such-program', 'ENOENT'],
])('a failed start of %s ends the wait, and shows why', async (command, cause) => {
  const args = ['-c', 'echo no such option; exit 2'];
  const managed = new ManagedProcess({
    command,
    args,
    logFile: join(folder, `${command}.log`),
    probe: () => false,
  });
  await expect(managed.start()).rejects.toThrow(cause);
});

test('keepRunning brings back a program that died, and not one that was stopped', async () => {
  const managed = new ManagedProcess({
    command: 'sleep',
    args: ['600'],
    logFile: join(folder, 'kept.log'),
    probe: () => true,
  });
  managed.keepRunning();
  await managed.start();
  const first = managed.pid;

  managed.signal('SIGKILL');
  await eventually(() => expect([undefined, first]).not.toContain(managed.pid));

  await managed.stop();
  const [late] = await Promise.allSettled([managed.start(), managed.stop()]);
  expect([late.status, managed.pid]).toEqual(['rejected', undefined]);
});

test('a command that hangs is an error, even where a failure is allowed', () =>
  expect(runCommand('sleep', ['600'], { allowFailure: true, timeoutMs: 1 })).rejects.toThrow('did not end'));

test('a program, its children and a guarded folder go when their starter is killed', async () => {
  const logFile = join(folder, 'orphan.log');
  const spec = { command: 'sh', args: ['-c', 'sleep 600 & echo $$ $!; wait'], logFile };
  const script = `
    import { ManagedProcess } from ${JSON.stringify(join(import.meta.dirname, 'managed-process.ts'))};
    import { guardedFolder } from ${JSON.stringify(join(import.meta.dirname, 'guards.ts'))};
    console.log((await guardedFolder()).path);
    await new ManagedProcess({ ...${JSON.stringify(spec)}, probe: () => false }).start();`;
  const starter = spawn(process.execPath, ['--input-type=module', '--eval', script]);
  const guarded = String(await once(starter.stdout, 'data')).trim();
  const pids = await eventually(() => readFileSync(logFile, 'utf8').match(/\d+/g) ?? false);
  const running = async () =>
    (await runCommand('ps', ['-o', 'state=', '-p', pids.join()], { allowFailure: true })).stdout.match(
      /[^Z\s]/g,
    );
  expect(await running()).toHaveLength(2);
  expect(existsSync(guarded)).toBe(true);

  starter.kill('SIGKILL');

  await eventually(async () => expect(await running()).toBeNull());
  await eventually(() => expect(existsSync(guarded)).toBe(false));
});
