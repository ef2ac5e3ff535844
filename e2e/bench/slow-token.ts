import { secrets } from '@hsm/runtime/kube/kinds';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { percentile, timedRuns, type Benchmark } from './benchmark.ts';
import {
  createResource,
  rotateAndWatch,
  sampleData,
  storeSamples,
  timeUntilReady,
  watchNamespace,
} from './workload.ts';

const RUNS = 100;
const UNAFFECTED = { timesBaseline: 1.5 };

/** Two mirrored tokens. The second is always writing, first at full speed and then at 30 ms a call. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox({
    nodes: 2,
    token: async (folder, node) => modelCard(await createToken(folder), { serial: `CARD${node}` }),
  });
  const slow = sandbox.nodes[1];
  if (!slow) throw new Error('The sandbox is empty');
  const rest = restClient(sandbox);
  const namespace = await sandbox.createNamespace();
  const path = `${namespace}/rotated`;
  await storeSamples(rest, namespace, 100);
  await rest.replaceSecret(path, { data: sampleData() });
  await timeUntilReady(sandbox, namespace, 1, () => createResource(sandbox, namespace, 'rotated', { path }));
  using watcher = await watchNamespace(sandbox, secrets, namespace);

  const probe = (port: number | undefined) =>
    fetch(`http://127.0.0.1:${port}/healthz`).then((reply) => reply.text());
  const works = {
    "the slow token's agent answers a health check": () => probe(slow.healthPort),
    'the operator answers a health check': () => probe(sandbox.operators[0]?.healthPort),
    'a read through the other token': () => rest.readSecret(path),
  };
  const measure = async () => {
    const times = new Map<string, number[]>();
    const record = (name: string, ms: number[]) => times.set(name, [...(times.get(name) ?? []), ...ms]);
    for (let run = 0; run < RUNS; run++) {
      const { seenMs, acknowledged } = await rotateAndWatch(rest, watcher, path, 'rotated');
      record('a write reaches its Secret', [seenMs]);
      for (const [name, work] of Object.entries(works)) record(name, await timedRuns(1, work));
      record('a write is acknowledged by both tokens', [await acknowledged]);
    }
    return times;
  };

  const baselines = await measure();
  slow.token.setLatency(30);
  for (const [name, times] of await measure()) {
    report({
      name: `One of two tokens at 30 ms a call: ${name}`,
      value: percentile(times, 50),
      unit: 'ms',
      baseline: percentile(baselines.get(name) ?? [], 50),
      // The reply says which tokens hold the write, so it waits for the slow one.
      target: name.includes('acknowledged') ? undefined : UNAFFECTED,
    });
  }
};
