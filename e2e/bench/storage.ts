// What storage costs: PKCS#11 calls on the model of a Pico, and the time of `hsm-token` on SoftHSM.
import { randomBytes } from 'node:crypto';
import { globSync } from 'node:fs';
import { mkdtemp, mkdtempDisposable, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { backupEncrypter } from '@hsm/api/backup/backup-file';
import { builtPrograms, repositoryRoot } from '@hsm/testkit/repository';
import { runCommand, type CommandOptions } from '@hsm/testkit/run-command';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken, type SoftToken } from '@hsm/testkit/tokens/soft-token';
import { percentile, timed, timedRuns, type Benchmark, type Figure } from './benchmark.ts';

type Report = (figure: Figure) => void;

const IDENTITY = join(repositoryRoot, 'packages/api/src/backup/testdata/identity.txt');
const RUNS = 5;

const pathOf = (index: number) => `team-${index % 10}/service-${String(index).padStart(4, '0')}`;
const rotation = (index: number) => ['put', pathOf(index), '--generate', 'password'];

function hsmToken(token: SoftToken, args: readonly string[], options: CommandOptions = {}) {
  const env = { ...token.env, HSM_MODULE: token.module, HSM_PIN: token.pin, ...options.env };
  return runCommand(process.execPath, [builtPrograms['hsm-token'], ...args], { ...options, env });
}

/** The command that stores `count` secrets of three keys, 100 bytes of keys and values each. */
async function restoreOf(count: number, folder: string): Promise<string[]> {
  const text = (length: number) => Buffer.from(randomBytes(length / 2).toString('hex'));
  const secrets = Array.from({ length: count }, (_, index) => ({
    path: pathOf(index),
    data: new Map(Object.entries({ username: text(16), password: text(32), host: text(32) })),
    metadata: { description: '', labels: {}, format: '', dataType: '', createdAt: '', source: '' },
  }));
  const recipients = (await readFile(IDENTITY, 'utf8')).match(/age1\w+/g) ?? [];
  const file = join(folder, `${count}.age`);
  await writeFile(
    file,
    await backupEncrypter({ recipients })({ createdAt: new Date().toISOString(), secrets }),
  );
  return ['restore', file, '--identity', IDENTITY];
}

/** The number of PKCS#11 calls in one run, as OpenSC's spy module logs them. */
async function callsOf(token: SoftToken, args: readonly string[]): Promise<number> {
  const [spy] = globSync('/usr/lib{,64}/{,*-linux-gnu/}pkcs11-spy.so');
  if (!spy) throw new Error('OpenSC is not installed: pkcs11-spy.so was not found');
  const log = join(token.folder, 'calls.log');
  await hsmToken(token, args, { env: { HSM_MODULE: spy, PKCS11SPY: token.module, PKCS11SPY_OUTPUT: log } });
  const calls = (await readFile(log, 'latin1')).match(/^\d+: C_\w+/gm) ?? [];
  await rm(log);
  return calls.length;
}

async function countCalls(count: number, folder: string, report: Report): Promise<void> {
  const token = await modelCard(await createToken(await mkdtemp(join(folder, 'pico-'))));
  await hsmToken(token, await restoreOf(count, folder));
  const start = await callsOf(token, ['verify']);
  token.resetCounts();
  const write = await callsOf(token, rotation(count / 2));
  const info = await hsmToken(token, ['info', '-o', 'json']);
  const { room } = JSON.parse(info.stdout) as { room: { usedObjects: number } };
  const figure = (name: string, value: number, unit: string, atMost?: number) =>
    report({
      name: `Pico model, ${count} secrets: ${name}`,
      value,
      unit,
      ...(atMost && { target: { atMost } }),
    });
  figure('objects in use', room.usedObjects, 'objects', 120);
  figure('start-up', start, 'calls');
  figure('one write, with its proof', write - start, 'calls');
  figure('one write, mutating', token.counts().mutating, 'calls', 2);
}

async function timeCommands(folder: string, report: Report): Promise<void> {
  const token = await createToken(join(folder, 'soft'));
  const figure = (name: string, value: number) =>
    report({ name: `hsm-token on SoftHSM: ${name}`, value, unit: 'ms' });
  const median = async (name: string, work: (run: number) => unknown) =>
    figure(name, percentile(await timedRuns(RUNS, work), 50));

  const restore = await restoreOf(1000, folder);
  figure('restore 1,000 secrets', await timed(() => hsmToken(token, restore)));
  await median('get one of them', (run) => hsmToken(token, ['get', pathOf(run), '--key', 'password']));
  await median('rotate one of them', (run) => hsmToken(token, rotation(run)));
  const keys = Array.from({ length: 500 }, (_, index) => ['--generate', `key-${index}`]).flat();
  await median('put 500 keys', () => hsmToken(token, ['put', 'wide', ...keys]));
  const putLarge = () =>
    hsmToken(token, ['put', 'large', '--from-file', 'blob=-'], { input: randomBytes(2 ** 20) });
  figure('put 1 MiB', await timed(putLarge));
  await median('get 1 MiB', () => hsmToken(token, ['get', 'large', '--key', 'blob', '--raw']));
  await putLarge();
  figure('rotate 1 MiB, destroying an older 1 MiB', await timed(putLarge));
}

export const benchmark: Benchmark = async (report) => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'hsm-bench-'));
  for (const count of [10, 100, 1000]) await countCalls(count, folder.path, report);
  await timeCommands(folder.path, report);
};
