import { setTimeout as sleep } from 'node:timers/promises';
import { secrets } from '@hsm/runtime/kube/kinds';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox, type Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { deliverBare, NOBODY } from './bare-client.ts';
import {
  inParallel,
  medianPair,
  percentile,
  timed,
  type Benchmark,
  type Pair,
  type Report,
} from './benchmark.ts';
import { residentMiB } from './process-usage.ts';
import {
  createResource,
  createResources,
  rotateAndWatch,
  sampleData,
  samplePath,
  storeSamples,
  timeUntilReady,
  watchNamespace,
} from './workload.ts';

const PATHS = 1000;
const RUNS = 7;
const ROTATIONS = 500;
const SETTLE_MS = 60_000;

export const benchmark: Benchmark = async (report) => {
  const pairs: Pair[] = [];
  for (let run = 0; run < RUNS; run++) {
    const baseline = await timeBareClient();
    await using sandbox = await startSandbox();
    pairs.push({ value: (await deliverThousand(sandbox)).ms, baseline });
  }
  report({
    name: '1,000 new HSMSecrets Ready',
    ...medianPair(pairs),
    unit: 'ms',
    target: { timesBaseline: 1.25 },
  });
  await measureRotations(report);
  await measureTenThousand(
    report,
    percentile(
      pairs.map(({ value }) => value),
      50,
    ),
  );
};

/** On an API server as new as the operator gets, and with no operator whose watches would slow it. */
async function timeBareClient(): Promise<number> {
  await using sandbox = await startSandbox();
  const namespace = await sandbox.createNamespace();
  await sandbox.operators[0]?.process.stop();
  return await timeUntilReady(sandbox, namespace, PATHS, () =>
    inParallel(PATHS, async (index) => {
      const spec = { parentRef: NOBODY, path: samplePath(namespace, index) };
      await deliverBare(
        sandbox.kube,
        await createResource(sandbox, namespace, `app-${index}`, spec),
        sampleData(),
      );
    }),
  );
}

async function deliverThousand(sandbox: Sandbox) {
  const namespace = await sandbox.createNamespace();
  await storeSamples(restClient(sandbox), namespace, PATHS);
  const create = () => createResources(sandbox, namespace, namespace, PATHS);
  return { namespace, ms: await timeUntilReady(sandbox, namespace, PATHS, create) };
}

async function measureRotations(report: Report): Promise<void> {
  await using sandbox = await startSandbox();
  const rest = restClient(sandbox);
  const { namespace } = await deliverThousand(sandbox);
  using watcher = await watchNamespace(sandbox, secrets, namespace);
  const afterAcknowledgement: number[] = [];
  const fromRequest: number[] = [];
  for (let index = 0; index < ROTATIONS; index++) {
    const { seenMs, acknowledged } = await rotateAndWatch(
      rest,
      watcher,
      samplePath(namespace, index),
      `app-${index}`,
    );
    afterAcknowledgement.push(Math.max(0, seenMs - (await acknowledged)));
    fromRequest.push(seenMs);
  }

  await sandbox.operators[0]?.process.stop();
  const bareWrites: number[] = [];
  for (let index = 0; index < ROTATIONS; index++) {
    const data = { password: btoa(sampleData().password) };
    const seen = timed(() => watcher.until(1, (secret) => secret.data?.password === data.password));
    await sandbox.kube.patch(secrets, { namespace, name: `app-${index}` }, { data });
    bareWrites.push(await seen);
  }

  const bare = percentile(bareWrites, 50);
  const name = 'Write acknowledged to Secret seen, 1,000 resources';
  report({
    name: `${name}, p50`,
    value: percentile(afterAcknowledgement, 50),
    unit: 'ms',
    baseline: bare,
    target: { timesBaseline: 3 },
  });
  report({
    name: `${name}, p99`,
    value: percentile(afterAcknowledgement, 99),
    unit: 'ms',
    target: { atMost: 100 },
  });
  report({ name: 'Write sent to Secret seen, p50', value: percentile(fromRequest, 50), unit: 'ms' });
}

async function measureTenThousand(report: Report, thousand: number): Promise<void> {
  await using sandbox = await startSandbox();
  const rest = restClient(sandbox);
  const namespace = await sandbox.createNamespace();
  await storeSamples(rest, namespace, PATHS);
  const path = `${namespace}/rotated`;
  await rest.replaceSecret(path, { data: sampleData() });
  await timeUntilReady(sandbox, namespace, 1, () => createResource(sandbox, namespace, 'rotated', { path }));

  using rotated = await watchNamespace(sandbox, secrets, namespace, 'metadata.name=rotated');
  let rotation = NaN;
  const value = await timeUntilReady(sandbox, namespace, 10 * PATHS + 1, async () => {
    await createResources(sandbox, namespace, namespace, 10 * PATHS, PATHS);
    // The backlog is deepest just after the last resource is created.
    rotation = (await rotateAndWatch(rest, rotated, path, 'rotated')).seenMs;
  });
  report({
    name: '10,000 HSMSecrets over 1,000 paths, against 1,000',
    value,
    unit: 'ms',
    baseline: thousand,
    target: { timesBaseline: 11 },
  });
  report({ name: 'One rotation during that backlog', value: rotation, unit: 'ms', target: { atMost: 1000 } });

  await sleep(SETTLE_MS);
  const memory = residentMiB(sandbox.operators[0]?.process.pid);
  report({
    name: 'Operator memory at rest, 10,000 resources',
    value: memory,
    unit: 'MiB',
    target: { atMost: 300 },
  });
}
