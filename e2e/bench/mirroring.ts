import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { pause } from '@hsm/runtime/pause';
import { eventually } from '@hsm/testkit/eventually';
import { metricTotal } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { type Benchmark, percentile, timed } from './benchmark.ts';
import { createResource, samplePath, storeSamples, watchNamespace } from './workload.ts';

const SECRETS = 1000;
const FAILOVERS = 5;
const QUIET_MS = 10_000;

export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox({ nodes: 3, device: false });
  const [first, , late] = sandbox.nodes;
  const [operator] = sandbox.operators;
  if (!first || !late || !operator) throw new Error('The sandbox is incomplete');
  const rest = restClient(sandbox);
  const overview = async () => (await rest.devices()).devices[0];
  const tokenOn = async (node: string) => (await overview())?.tokens.find((token) => token.node === node);

  await late.unplug();
  await sandbox.applyDevice({ mirroring: { policy: 'Active', primaryNode: first.name, syncInterval: 2 } });
  await sandbox.waitForTokens(2);
  const storing = await timed(() => storeSamples(rest, 'mirrored', SECRETS));
  report({ name: 'Storing 1,000 secrets on two tokens', value: storing, unit: 'ms' });

  // So that the fill reads every value from a token.
  await operator.process.restart();
  await sandbox.leader();
  await late.plug();
  const { serial } = await eventually(async () => (await tokenOn(late.name)) ?? false);
  const filling = await timed(async () => {
    await rest.actOnToken(serial, 'approve');
    await eventually(async () => (await tokenOn(late.name))?.secrets === SECRETS);
  });
  report({
    name: 'Filling a new token with 1,000 secrets',
    value: filling,
    unit: 'ms',
    target: { atMost: 10_000 },
  });

  await operator.process.restart();
  await eventually(async () => (await overview())?.tokens.every((token) => token.available) === true);
  await rest.syncMirrors();
  await pause(QUIET_MS);
  const reads = await metricTotal(operator, /^hsm_secret_reads_total/);
  report({
    name: 'Values read while three tokens agree',
    value: reads,
    unit: 'values',
    target: { atMost: 0 },
  });

  using resources = await watchNamespace(sandbox, hsmSecrets, sandbox.namespace);
  const primary = (await tokenOn(first.name))?.serial;
  const servedBy = (isPrimary: boolean) =>
    resources.until(
      1,
      ({ status }) => status?.syncStatus === 'InSync' && (status.primaryDevice === primary) === isPrimary,
    );
  const path = samplePath('mirrored', 0);
  await Promise.all([servedBy(true), createResource(sandbox, sandbox.namespace, 'app', { path })]);

  const faults = [
    { name: 'an unplug', begin: () => first.unplug(), end: () => first.plug() },
    { name: 'a killed agent', begin: () => first.agent.kill(), end: () => first.agent.start() },
    {
      name: 'a silent node',
      begin: async () => first.agent.signal('SIGSTOP'),
      end: async () => first.agent.signal('SIGCONT'),
    },
  ];
  for (const { name, begin, end } of faults) {
    const times: number[] = [];
    for (let run = 0; run < FAILOVERS; run++) {
      times.push(await timed(() => Promise.all([servedBy(false), begin()])));
      await Promise.all([servedBy(true), end()]);
    }
    report({
      name: `Failover after ${name}, worst of ${FAILOVERS}`,
      value: percentile(times, 100),
      unit: 'ms',
      target: { atMost: 5000 },
    });
  }
};
