// What storage costs: PKCS#11 calls on the model of a Pico, and the time of `hsm-token` on SoftHSM.
import { randomBytes } from 'node:crypto';
import { globSync } from 'node:fs';
import { mkdtemp, mkdtempDisposable, readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { backupEncrypter } from '@hsm/api/backup/backup-file';
import { eventually } from '@hsm/testkit/eventually';
import { builtPrograms, repositoryRoot } from '@hsm/testkit/repository';
import { runCommand, type CommandOptions } from '@hsm/testkit/run-command';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { createToken, softHsmModule, type SoftToken } from '@hsm/testkit/tokens/soft-token';
import { percentile, timed, timedRuns, type Benchmark, type Report } from './benchmark.ts';
import { createResource, sampleData } from './workload.ts';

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

/** OpenSC's spy module, which logs each PKCS#11 call and passes it on. */
function spyModule(): string {
  const [spy] = globSync('/usr/lib{,64}/{,*-linux-gnu/}pkcs11-spy.so');
  if (!spy) throw new Error('OpenSC is not installed: pkcs11-spy.so was not found');
  return spy;
}

async function callsOf(token: SoftToken, args: readonly string[]): Promise<number> {
  const log = join(token.folder, 'calls.log');
  await hsmToken(token, args, {
    env: { HSM_MODULE: spyModule(), PKCS11SPY: token.module, PKCS11SPY_OUTPUT: log },
  });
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

/** The calls of each whole rescan in a spy's log: the probe before it, its search, and what follows the search's own probe. */
function rescansIn(log: string): string[][] {
  const names: string[] = [];
  let next: number | undefined;
  // The process that lists the module's slots writes to the same log, and numbers its calls apart.
  for (const [, number, name = ''] of log.matchAll(/^(\d+): (C_\w+)/gm)) {
    if (name === 'C_FindObjectsInit') next ??= Number(number);
    if (Number(number) !== next) continue;
    names.push(name);
    next++;
  }
  const fromEachProbe = names.join(' ').split(/ (?=C_GetSessionInfo)/);
  return fromEachProbe
    .slice(0, -2)
    .flatMap((run, index) =>
      index > 0 && run.includes('C_FindObjectsInit') ? [`${run} ${fromEachProbe[index + 1]}`.split(' ')] : [],
    );
}

async function countRescanCalls(layout: 'sealed' | 'plain', folder: string, report: Report): Promise<void> {
  const log = join(folder, `${layout}.log`);
  const plain = Array.from({ length: 1000 }, (_, index) =>
    plainObjects(pathOf(index), { data: sampleData(), metadata: {} }),
  );
  await using sandbox = await startSandbox({
    agentEnv: { PKCS11SPY: softHsmModule(), PKCS11SPY_OUTPUT: log },
    device: false,
    async prepare(token) {
      if (layout === 'plain') await token.writeObjects(plain.flat());
      else await hsmToken(token, await restoreOf(1000, folder));
    },
  });
  await sandbox.applyDevice({ pkcs11: { libraryPath: spyModule(), pinSecret: sandbox.pinSecret } });
  await sandbox.waitForTokens();
  await createResource(sandbox, sandbox.namespace, 'often', { path: pathOf(0), syncInterval: 2 });
  await truncate(log);
  const rescans = await eventually(async () => {
    const found = rescansIn(await readFile(log, 'latin1'));
    return found.length >= RUNS && found;
  });
  report({
    name: `Agent on SoftHSM, 1,000 ${layout} secrets: one rescan at rest`,
    value: Math.max(...rescans.map(({ length }) => length)),
    unit: 'calls',
    target: { atMost: 20 },
  });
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
  await median('get 500 keys', () => hsmToken(token, ['get', 'wide', '-o', 'json']));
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
  for (const layout of ['sealed', 'plain'] as const) await countRescanCalls(layout, folder.path, report);
  await timeCommands(folder.path, report);
};
