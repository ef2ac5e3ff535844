// Rotates secrets while tokens, connections and the API server fail, then checks for growth, drift and leaks.
import { createHash, randomBytes, randomInt } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, ApiUnreachable } from '@hsm/api/rest/api-error';
import { events, secrets } from '@hsm/runtime/kube/kinds';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { readMetrics } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken, TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { program } from 'commander';
import { percentile } from './bench/benchmark.ts';
import { family, familyMiB, openFiles, total } from './bench/process-usage.ts';
import { createResources, samplePath, storeSamples, timeUntilReady } from './bench/workload.ts';

const COUNT = 200;
const GROWTH_ALLOWED = 1.1;
// 18 bytes, so that every value's base64 starts the same way too.
const MARK = `planted-${randomBytes(5).toString('hex')}`;

const { minutes } = program
  .option('--minutes <number>', 'how long to run', Number, 20)
  .parse()
  .opts<{ minutes: number }>();
await using sandbox = await startSandbox({
  nodes: 2,
  breakableLinks: true,
  token: async (folder) => modelCard(await createToken(folder)),
});
const [operator] = sandbox.operators;
if (!operator) throw new Error('The sandbox has no operator');
const rest = restClient(sandbox);
const namespace = await sandbox.createNamespace();
await storeSamples(rest, namespace, COUNT);
await timeUntilReady(sandbox, namespace, COUNT, () => createResources(sandbox, namespace, namespace, COUNT));

const end = Date.now() + minutes * 60_000;
const tally = { acknowledged: 0, refused: 0, unplugs: 0, apiRestarts: 0, drops: 0, operatorExits: 0 };
const planted: string[] = [];
/** For each secret: its last acknowledged value, and later ones whose fate the writer was not told. */
const possible = new Map<number, string[]>();
const samples = new Map<string, number[]>();

const measures = { MiB: familyMiB, 'open files': (pid?: number) => total(family(pid), openFiles) };

async function repeat(pauseMs: number, step: (turn: number) => unknown): Promise<void> {
  for (let turn = 0; Date.now() < end; turn++) {
    await step(turn);
    await sleep(pauseMs);
  }
}

async function rotate(): Promise<void> {
  const index = randomInt(COUNT);
  const password = `${MARK}${planted.length}`;
  planted.push(password);
  try {
    await rest.mergeSecret(samplePath(namespace, index), { data: { password } });
    possible.set(index, [password]);
    tally.acknowledged++;
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof ApiUnreachable)) throw error;
    possible.get(index)?.push(password);
    tally.refused++;
  }
}

async function breakSomething(turn: number): Promise<void> {
  if (turn % 6 === 5) {
    await sandbox.apiServer.kill();
    await sandbox.apiServer.start();
    tally.apiRestarts++;
  } else if (turn % 2 === 1) {
    operator?.link.drop();
    tally.drops++;
  } else {
    const node = sandbox.nodes[randomInt(sandbox.nodes.length)];
    await node?.unplug();
    await sleep(randomInt(500, 6000));
    await node?.plug();
    tally.unplugs++;
  }
}

async function sample(): Promise<void> {
  if (operator?.process.pid === undefined) tally.operatorExits++;
  await operator?.process.start();
  const programs = [
    ['operator', operator?.process] as const,
    ...sandbox.nodes.map(({ name, agent }) => [`agent on ${name}`, agent] as const),
  ];
  for (const [name, program] of programs) {
    for (const [unit, measure] of Object.entries(measures)) {
      const key = `${name}, ${unit}`;
      samples.set(key, [...(samples.get(key) ?? []), measure(program?.pid)]);
    }
  }
}

await Promise.all([repeat(100, rotate), repeat(10_000, breakSomething), repeat(2000, sample)]);
console.log(tally);
const faults: string[] = [];

await eventually(async () => {
  const { differences } = (await rest.syncMirrors()).devices[0]?.mirror ?? {};
  if (differences?.length !== 0) throw new Error(`The tokens differ: ${JSON.stringify(differences)}`);
  for (const [index, values] of possible) {
    const ref = { namespace, name: `app-${index}` };
    const held = (await sandbox.kube.get(secrets, ref))?.data?.password ?? '';
    const stored = (await rest.readSecret(samplePath(namespace, index))).data.password;
    if (held !== stored || !values.includes(atob(held))) throw new Error(`${ref.name} lost its last write`);
  }
  const resources = await sandbox.kube.list(hsmSecrets);
  return resources.every((resource) => readyCondition(resource)?.status === 'True');
}).catch((error: Error) => faults.push(error.message));

// The first quarter is warm-up.
for (const [name, values] of samples) {
  const [, second = NaN, third, last = NaN] = [0, 1, 2, 3].map((quarter) =>
    Math.round(
      percentile(values.slice((quarter * values.length) / 4, ((quarter + 1) * values.length) / 4), 50),
    ),
  );
  console.log(`${name}, median of each quarter after the first: ${second}, ${third}, ${last}`);
  if (!(last <= second * GROWTH_ALLOWED + 2)) faults.push(`${name} grew`);
}

const published = {
  logs: await sandbox.logs(),
  'the audit log': await readFile(sandbox.audit.path, 'utf8'),
  events: JSON.stringify(await sandbox.kube.list(events)),
  status: (
    await sandbox.kubectl([
      'get',
      'hsmsecrets,hsmdevices,hsmpools,configmaps',
      '--all-namespaces',
      '--output=json',
    ])
  ).stdout,
  'Secret metadata': JSON.stringify(await sandbox.kube.list(secrets, { metadataOnly: true })),
  metrics: (await Promise.all([operator, ...sandbox.nodes].map(readMetrics))).join(),
};
const hashes = new Set(planted.map((value) => createHash('sha256').update(value).digest('hex')));
for (const [place, text] of Object.entries(published)) {
  const hasLeak =
    [MARK, btoa(MARK), Buffer.from(MARK).toString('hex')].some((form) => text.includes(form)) ||
    new RegExp(`(?<![\\w.])${TOKEN_PIN}\\b`).test(text) ||
    (text.match(/[0-9a-f]{64}/g) ?? []).some((hash) => hashes.has(hash));
  console.log(`Searched ${text.length} characters of ${place}: ${hasLeak ? 'LEAK' : 'nothing planted'}`);
  if (hasLeak) faults.push(`A value or PIN is in ${place}`);
}

console.log(faults.join('\n') || 'Converged, flat and free of leaks');
process.exitCode = faults.length > 0 ? 1 : 0;
