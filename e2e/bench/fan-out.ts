import { clusterHsmSecrets, type ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { EventRecorder } from '@hsm/runtime/events';
import { events, secrets } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { readyCondition, timestamp } from '@hsm/runtime/status';
import { createClient } from '@hsm/api/rest/client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { deliverBare, NOBODY } from './bare-client.ts';
import { inParallel, percentile, timed, type Benchmark } from './benchmark.ts';
import { createResource, sampleData, watchNamespace } from './workload.ts';

const NAMESPACES = 500;
const RUNS = 5;
const ALL_NAMESPACES = '';

export const benchmark: Benchmark = async (report) => {
  // Writes go through the standby, so that the leader has to fetch each new value from the agent.
  await using sandbox = await startSandbox({ replicas: 2 });
  const { kube, parentRef } = sandbox;
  const leader = await sandbox.leader();
  const standby = sandbox.operators.find((operator) => operator !== leader);
  const rest = createClient({ baseUrl: standby?.apiUrl ?? '', token: () => sandbox.token });
  const reads = async () =>
    Number(/^hsm_secret_reads_total (\d+)/m.exec(await (await fetch(leader.metricsUrl)).text())?.[1]);

  const namespaceOf = (index: number) => `team-${index}`;
  await inParallel(NAMESPACES, async (index) => {
    const namespace = await sandbox.createNamespace(namespaceOf(index), { team: 'true' });
    await deliverBare(
      kube,
      await createResource(sandbox, namespace, 'bare', { parentRef: NOBODY }),
      sampleData(),
    );
  });
  const bareResources = await kube.list(hsmSecrets);
  await rest.replaceSecret('shared', { data: sampleData() });

  using resourceWatch = await watchNamespace(sandbox, hsmSecrets, ALL_NAMESPACES);
  using secretWatch = await watchNamespace(sandbox, secrets, ALL_NAMESPACES);
  using eventWatch = await watchNamespace(sandbox, events, ALL_NAMESPACES);
  /** Milliseconds until a watcher has seen a Secret, a status and an event written in every namespace. */
  const timeWrites = (name: string, start: () => Promise<unknown>) =>
    timed(() =>
      Promise.all([
        secretWatch.until(NAMESPACES, ({ metadata }) => metadata.name === name),
        resourceWatch.until(
          NAMESPACES,
          (each) => each.metadata.name === name && readyCondition(each)?.status === 'True',
        ),
        eventWatch.until(NAMESPACES, ({ involvedObject }) => involvedObject.name === name),
        start(),
      ]),
    );

  const spec = clusterHsmSecrets.spec.parse({
    namespaceSelector: { matchLabels: { team: 'true' } },
    hsmSecretSpec: { parentRef },
  });
  const first = await timeWrites('shared', () =>
    kube.create(clusterHsmSecrets, { metadata: { name: 'shared' }, spec: spec as ClusterHSMSecret['spec'] }),
  );
  report({ name: `A new ClusterHSMSecret is Ready in ${NAMESPACES} namespaces`, value: first, unit: 'ms' });

  const recorder = new EventRecorder(kube, 'bare-client', silentLog);
  const rotateBare = (stringData: Record<string, string>, run: number) =>
    inParallel(NAMESPACES, async (index) => {
      const resource = bareResources[index];
      if (!resource) throw new Error('A namespace has no bare resource');
      await kube.patch(secrets, resource.metadata, { stringData });
      const status = { hsmChecksum: `${run}`, lastSyncTime: timestamp() };
      await kube.patch(hsmSecrets, resource.metadata, { status }, { subresource: 'status' });
      await recorder.record(resource, { type: 'Normal', reason: 'Updated', message: 'Updated' });
    });

  const [ours, bare, readCounts]: [number[], number[], number[]] = [[], [], []];
  for (let run = 0; run < RUNS; run++) {
    const before = await reads();
    ours.push(await timeWrites('shared', () => rest.replaceSecret('shared', { data: sampleData() })));
    readCounts.push((await reads()) - before);
    bare.push(await timeWrites('bare', () => rotateBare(sampleData(), run)));
  }
  report({
    name: `One rotation reaches ${NAMESPACES} namespaces (median of ${RUNS})`,
    value: percentile(ours, 50),
    unit: 'ms',
    baseline: percentile(bare, 50),
    target: { timesBaseline: 1.25 },
  });
  report({
    name: 'Reads from the agent for it (most)',
    value: Math.max(...readCounts),
    unit: 'reads',
    target: { atMost: 1 },
  });
};
