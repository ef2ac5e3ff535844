import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { metricTotal } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox, type Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard, type ModelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { inParallel, type Benchmark, type Report } from './benchmark.ts';
import { cpuSeconds, family, familyMiB, residentMiB, total } from './process-usage.ts';
import { createResources, storeSamples, timeUntilReady } from './workload.ts';

const COUNT = 1000;
const REST_SECONDS = 60;
const UNRELATED = 'unrelated';
const UNRELATED_MIB = 200;

export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox({ token: async (folder) => modelCard(await createToken(folder)) });
  const namespace = await sandbox.createNamespace();
  await storeSamples(restClient(sandbox), namespace, COUNT);
  await timeUntilReady(sandbox, namespace, COUNT, () =>
    createResources(sandbox, namespace, namespace, COUNT),
  );
  await sleep(30_000);
  await measureRest(sandbox, report);
  await measureUnrelatedSecrets(sandbox, report);
  await measureRestart(sandbox, report, 'Operator restart beside them');
  await sandbox.kubectl(['delete', 'secrets', '--all', '--wait=false', `--namespace=${UNRELATED}`]);
  await measureRestart(sandbox, report, 'Operator restart, 1,000 in sync');
};

async function writesSince(sandbox: Sandbox<ModelCard>, since: number): Promise<number> {
  const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
  return writes.filter(({ objectRef }) => objectRef?.resource !== 'leases').length;
}

async function measureRest(sandbox: Sandbox<ModelCard>, report: Report): Promise<void> {
  const [node] = sandbox.nodes;
  const [operator] = sandbox.operators;
  if (!node || !operator) throw new Error('The sandbox is empty');
  const agents = family(node.agent.pid);
  const usage = () => [cpuSeconds(operator.process.pid), total(agents, cpuSeconds)] as const;
  const since = sandbox.audit.mark();
  node.token.resetCounts();
  const before = usage();
  await sleep(REST_SECONDS * 1000);
  const after = usage();
  const counts = node.token.counts();

  const name = 'At rest for 60 s, 1,000 resources';
  const none = { atMost: 0 };
  report({
    name: `${name}: API writes but the Lease`,
    value: await writesSince(sandbox, since),
    unit: 'writes',
    target: none,
  });
  report({ name: `${name}: values read`, value: counts.valueReads, unit: 'reads', target: none });
  for (const [index, who] of [
    [0, 'operator'],
    [1, 'agent'],
  ] as const) {
    const value = (100 * (after[index] - before[index])) / REST_SECONDS;
    report({ name: `${name}: ${who} CPU`, value, unit: '% core', target: { atMost: 1 } });
  }
  report({
    name: `${name}: operator memory`,
    value: residentMiB(operator.process.pid),
    unit: 'MiB',
    target: { atMost: 160 },
  });
  report({ name: `${name}: agent memory`, value: familyMiB(node.agent.pid), unit: 'MiB' });
}

async function measureUnrelatedSecrets(sandbox: Sandbox<ModelCard>, report: Report): Promise<void> {
  const memory = () => residentMiB(sandbox.operators[0]?.process.pid);
  const baseline = memory();
  const namespace = await sandbox.createNamespace(UNRELATED);
  const data = { blob: randomBytes(2 ** 20).toString('base64') };
  await inParallel(
    UNRELATED_MIB,
    (index) => sandbox.kube.create(secrets, { metadata: { namespace, name: `other-${index}` }, data }),
    4,
  );
  await sleep(5000);
  const name = `Operator memory beside ${UNRELATED_MIB} MiB of unrelated Secrets`;
  report({ name, value: memory(), unit: 'MiB', baseline, target: { timesBaseline: 1.02 } });
}

async function measureRestart(sandbox: Sandbox<ModelCard>, report: Report, name: string): Promise<void> {
  const [operator] = sandbox.operators;
  if (!operator) throw new Error('The sandbox is empty');
  const since = sandbox.audit.mark();
  await operator.process.restart();
  await eventually(async () => (await metricTotal(operator, /^hsm_syncs_total.*converged/)) >= COUNT);
  const checkedAt = Date.now();
  const leading = operator.process
    .logs()
    .split('\n')
    .findLast((line) => line.includes('"Leading"'));
  const value = checkedAt - Date.parse((JSON.parse(leading ?? '') as { timestamp: string }).timestamp);
  await sleep(5000);
  report({ name: `${name}: from leading to all checked`, value, unit: 'ms', target: { atMost: 3000 } });
  report({
    name: `${name}: API writes but the Lease`,
    value: await writesSince(sandbox, since),
    unit: 'writes',
    target: { atMost: 0 },
  });
}
