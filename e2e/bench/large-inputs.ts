import { secrets } from '@hsm/runtime/kube/kinds';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { percentile, timedRuns, type Benchmark } from './benchmark.ts';
import { createResource, shapes, timeUntilReady, watchNamespace } from './workload.ts';

const RUNS = 9;

/** Each shape of secret through the REST API and through an HSMSecret, beside the API server doing the like. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox();
  const rest = restClient(sandbox);
  const median = async (work: () => unknown) => percentile(await timedRuns(RUNS, work), 50);

  for (const [shape, makeData] of Object.entries(shapes)) {
    const namespace = await sandbox.createNamespace();
    const path = `${namespace}/stored`;
    const bare = { namespace, name: 'bare' };
    using watcher = await watchNamespace(sandbox, secrets, namespace);
    const untilSeen = (write: (data: Record<string, string>) => Promise<unknown>) => {
      const data = makeData();
      return Promise.all([watcher.until(1, (secret) => secret.data?.key === data.key), write(data)]);
    };
    const write = (binaryData = makeData()) => rest.replaceSecret(path, { binaryData });
    const bareWrite = await median(() =>
      untilSeen((data) => sandbox.kube.apply(secrets, { metadata: bare, data })),
    );
    const bareRead = await median(() => sandbox.kube.get(secrets, bare));

    report({
      name: `${shape}: REST write`,
      value: await median(() => write()),
      unit: 'ms',
      baseline: bareWrite,
    });
    report({
      name: `${shape}: REST read`,
      value: await median(() => rest.readSecret(path)),
      unit: 'ms',
      baseline: bareRead,
    });
    const first = await timeUntilReady(sandbox, namespace, 1, () =>
      createResource(sandbox, namespace, 'synced', { path }),
    );
    report({ name: `${shape}: a new HSMSecret is Ready`, value: first, unit: 'ms' });
    report({
      name: `${shape}: REST write to Secret seen`,
      value: await median(() => untilSeen(write)),
      unit: 'ms',
      baseline: bareWrite,
    });
  }
};
