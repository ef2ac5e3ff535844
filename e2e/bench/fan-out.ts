import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { EventRecorder } from '@hsm/runtime/events';
import { events, secrets } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { readyCondition } from '@hsm/runtime/status';
import { metricTotal } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { deliverBare, NOBODY } from './bare-client.ts';
import { inParallel, medianPair, percentile, timed, type Benchmark } from './benchmark.ts';
import { cpuSeconds } from './process-usage.ts';
import {
  ALL_NAMESPACES,
  createClusterResource,
  createResource,
  TEAM,
  sampleData,
  watchNamespace,
} from './workload.ts';

const NAMESPACES = 500;
const RUNS = 11;

interface Times {
  /** Until a watcher has seen the Secret in every namespace. */
  secrets: number;
  /** Until it has also seen each status and event. */
  all: number;
  /** Processor time spent meanwhile. */
  apiServerCpu: number;
  leaderCpu: number;
}

export const benchmark: Benchmark = async (report) => {
  // Writes go through the standby, so that the leader has to fetch each new value from the agent.
  await using sandbox = await startSandbox({ replicas: 2 });
  const { kube } = sandbox;
  const leader = await sandbox.leader();
  const rest = restClient(sandbox, { replica: 1 - sandbox.operators.indexOf(leader) });
  const rotate = () => rest.replaceSecret('shared', { data: sampleData() });
  const reads = () => metricTotal(leader, /^hsm_secret_reads_total/);

  await inParallel(NAMESPACES, async (index) => {
    const namespace = await sandbox.createNamespace(`team-${index}`, TEAM);
    for (const name of ['same', 'least']) {
      await deliverBare(
        kube,
        await createResource(sandbox, namespace, name, { parentRef: NOBODY }),
        sampleData(),
      );
    }
  });
  await rotate();

  using resourceWatch = await watchNamespace(sandbox, hsmSecrets, ALL_NAMESPACES);
  using secretWatch = await watchNamespace(sandbox, secrets, ALL_NAMESPACES);
  using eventWatch = await watchNamespace(sandbox, events, ALL_NAMESPACES);
  const timeWrites = async (name: string, start: () => Promise<unknown>): Promise<Times> => {
    const usedMs = () =>
      [1000 * cpuSeconds(sandbox.apiServer.pid), 1000 * cpuSeconds(leader.process.pid)] as const;
    const before = usedMs();
    const [untilSecrets, ...others] = await Promise.all([
      timed(() => secretWatch.until(NAMESPACES, ({ metadata }) => metadata.name === name)),
      timed(() =>
        resourceWatch.until(
          NAMESPACES,
          (each) => each.metadata.name === name && readyCondition(each)?.status === 'True',
        ),
      ),
      timed(() => eventWatch.until(NAMESPACES, ({ involvedObject }) => involvedObject.name === name)),
      timed(start),
    ]);
    const after = usedMs();
    return {
      secrets: untilSecrets,
      all: Math.max(untilSecrets, ...others),
      apiServerCpu: after[0] - before[0],
      leaderCpu: after[1] - before[1],
    };
  };

  const first = await timeWrites('shared', () => createClusterResource(sandbox, 'shared', TEAM));
  report({
    name: `A new ClusterHSMSecret is Ready in ${NAMESPACES} namespaces`,
    value: first.all,
    unit: 'ms',
  });

  const recorder = new EventRecorder(kube, 'bare-client', silentLog);
  const timeBare = (name: string, status: object) =>
    timeWrites(name, () =>
      inParallel(NAMESPACES, async (index) => {
        const ref = { namespace: `team-${index}`, name };
        await kube.patch(secrets, ref, { stringData: sampleData() });
        const resource = await kube.patch(hsmSecrets, ref, { status }, { subresource: 'status' });
        await recorder.record(resource, { type: 'Normal', reason: 'Updated', message: 'Updated' });
      }),
    );

  const runs: { ours: Times; same: Times; least: Times; reads: number }[] = [];
  for (let run = 0; run < RUNS; run++) {
    const before = await reads();
    const ours = await timeWrites('shared', rotate);
    // The API server's work grows with the size of a status, so there is a baseline for each size.
    const written = await kube.get(hsmSecrets, { namespace: 'team-0', name: 'shared' });
    const same = await timeBare('same', { ...written?.status });
    const least = await timeBare('least', { hsmChecksum: written?.status.hsmChecksum });
    runs.push({ ours, same, least, reads: (await reads()) - before });
  }

  const compared = (side: 'same' | 'least', measure: keyof Times) => ({
    ...medianPair(runs.map((run) => ({ value: run.ours[measure], baseline: run[side][measure] }))),
    unit: 'ms',
  });
  const target = { timesBaseline: 1.25 };
  report({
    name: `One rotation reaches the Secrets of ${NAMESPACES} namespaces`,
    value: percentile(
      runs.map(({ ours }) => ours.secrets),
      50,
    ),
    unit: 'ms',
  });
  report({ name: '  with statuses and events, against the same writes', ...compared('same', 'all'), target });
  report({
    name: '  and against a status of only a condition and a checksum',
    ...compared('least', 'all'),
    target,
  });
  report({ name: '  CPU of the API server, against that', ...compared('least', 'apiServerCpu') });
  report({ name: '  CPU of the leader, against that', ...compared('least', 'leaderCpu') });
  report({
    name: '  reads from the agent',
    value: Math.max(...runs.map((run) => run.reads)),
    unit: 'reads',
    target: { atMost: 1 },
  });
};
