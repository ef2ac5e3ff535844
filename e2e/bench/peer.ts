// The same jobs for this operator and for External Secrets Operator, which the user supplies.
import { setTimeout as sleep } from 'node:timers/promises';
import { secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { inParallel, percentile, timed, type Benchmark } from './benchmark.ts';
import { startOurs, type Contender } from './contender.ts';
import { startExternalSecrets } from './external-secrets.ts';
import { residentMiB } from './process-usage.ts';
import { ALL_NAMESPACES, createTeams, sampleData, samplePath, TEAM, watchNamespace } from './workload.ts';

const RESOURCES = 1000;
const NAMESPACES = 500;
const SETTINGS = {
  'as it ships': [],
  tuned: ['--concurrent=32', '--client-qps=100000', '--client-burst=100000'],
};

const TWICE_AS_FAST = { unit: 'ms', target: { timesBaseline: 0.5 } };
const JOBS = {
  create: { name: '1,000 new resources Ready', ...TWICE_AS_FAST },
  memory: { name: 'operator memory with them', unit: 'MiB' },
  deliver: { name: 'one stored value reaches its Secret, p50', ...TWICE_AS_FAST },
  // Only our side has a store to write to, so this has no target.
  rotate: { name: "the same with our token's write", unit: 'ms' },
  share: { name: 'a new shared resource is Ready in 500 namespaces', ...TWICE_AS_FAST },
  rotateShared: { name: "one rotation reaches 500 namespaces' Secrets", ...TWICE_AS_FAST },
};
type Job = keyof typeof JOBS;
type Rotation = Record<'fromRequest' | 'fromStore', number>;

export const benchmark: Benchmark = async (report) => {
  const { ESO_BINARY, ESO_CRDS } = process.env;
  if (!ESO_BINARY || !ESO_CRDS) return console.log('  Not run: set ESO_BINARY and ESO_CRDS');
  const ours = await measure(startOurs);
  for (const [setting, flags] of Object.entries(SETTINGS)) {
    const theirs = await measure(() => startExternalSecrets(ESO_BINARY, ESO_CRDS, flags));
    for (const job of Object.keys(JOBS) as Job[]) {
      report({
        ...JOBS[job],
        name: `ESO ${setting}: ${JOBS[job].name}`,
        value: ours[job],
        baseline: theirs[job],
      });
    }
  }
};

async function measure(start: () => Promise<Contender>): Promise<Record<Job, number>> {
  await using contender = await start();
  const { sandbox } = contender;
  const namespace = await sandbox.createNamespace();
  const nth = (index: number) => [{ namespace, name: `app-${index}` }, samplePath(namespace, index)] as const;
  await contender.store([
    'shared',
    ...Array.from({ length: RESOURCES }, (_, index) => samplePath(namespace, index)),
  ]);

  using resources = await watchNamespace(sandbox, contender.kind, ALL_NAMESPACES);
  const untilReady = (
    count: number,
    where: (inNamespace?: string) => boolean,
    work: () => Promise<unknown>,
  ) =>
    timed(() =>
      Promise.all([
        resources.until(
          count,
          (each) => where(each.metadata.namespace) && readyCondition(each)?.status === 'True',
        ),
        work(),
      ]),
    );
  const create = await untilReady(
    RESOURCES,
    (name) => name === namespace,
    () => inParallel(RESOURCES, (index) => contender.create(...nth(index))),
  );
  await sleep(30_000);
  const memory = residentMiB(contender.pid);

  using delivered = await watchNamespace(sandbox, secrets, ALL_NAMESPACES);
  /** After a pause, so that it waits neither for earlier work nor for a rate limit that this used up. */
  const timeRotation = async (count: number, pauseMs: number, ...[ref, path]: [{ name: string }, string]) => {
    await sleep(pauseMs);
    const data = sampleData();
    const seen = delivered.until(count, (secret) => secret.data?.password === btoa(data.password));
    const sentAt = performance.now();
    const [seenAt, storedAt] = await Promise.all([
      seen.then(() => performance.now()),
      contender.rotate(ref, path, data),
    ]);
    return { fromRequest: seenAt - sentAt, fromStore: Math.max(0, seenAt - storedAt) };
  };
  const rotations: Rotation[] = [];
  for (let index = 0; index < 100; index++) rotations.push(await timeRotation(1, 100, ...nth(index)));

  await createTeams(sandbox, NAMESPACES);
  const share = await untilReady(
    NAMESPACES,
    (name) => name !== namespace,
    () => contender.share('shared', TEAM),
  );
  const shared: Rotation[] = [];
  for (let run = 0; run < 3; run++)
    shared.push(await timeRotation(NAMESPACES, 5000, { name: 'shared' }, 'shared'));
  const median = (runs: Rotation[], from: keyof Rotation) =>
    percentile(
      runs.map((run) => run[from]),
      50,
    );
  return {
    create,
    memory,
    deliver: median(rotations, 'fromStore'),
    rotate: median(rotations, 'fromRequest'),
    share,
    rotateShared: median(shared, 'fromRequest'),
  };
}
