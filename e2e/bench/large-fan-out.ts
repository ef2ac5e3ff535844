import { eventually } from '@hsm/testkit/eventually';
import { metricTotal } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { timed, type Benchmark } from './benchmark.ts';
import { peakMiB } from './process-usage.ts';
import {
  ALL_NAMESPACES,
  createClusterResource,
  createTeams,
  shapes,
  TEAM,
  timeUntilReady,
} from './workload.ts';

const NAMESPACES = 200;
/** The chart's limit for the operator's pod. */
const MEMORY_LIMIT_MIB = 512;

/** The largest secret in many namespaces, which is the most that the operator has to hold at once. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox();
  const [operator] = sandbox.operators;
  if (!operator) throw new Error('The sandbox is empty');
  const write = () => restClient(sandbox).replaceSecret('shared', { binaryData: shapes['1 MiB']?.() });
  const step = (what: string, value: number) => {
    const name = `1 MiB in ${NAMESPACES} namespaces, ${what}`;
    report({ name, value, unit: 'ms' });
    const target = { atMost: MEMORY_LIMIT_MIB };
    report({
      name: `${name}: peak operator memory`,
      value: peakMiB(operator.process.pid),
      unit: 'MiB',
      target,
    });
  };

  await createTeams(sandbox, NAMESPACES);
  await write();
  const share = () => createClusterResource(sandbox, 'shared', TEAM);
  step('first delivery', await timeUntilReady(sandbox, ALL_NAMESPACES, NAMESPACES, share));
  step('rotation', await timeUntilReady(sandbox, ALL_NAMESPACES, NAMESPACES, write));
  await operator.process.restart();
  const isChecked = async () =>
    (await metricTotal(operator, /^hsm_syncs_total.*HSMSecret.*converged/)) >= NAMESPACES;
  step('restart', await timed(() => eventually(isChecked)));
};
