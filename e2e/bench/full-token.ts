import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { percentile, timed, timedRuns, type Benchmark } from './benchmark.ts';
import { sampleData, samplePath } from './workload.ts';

const OFFERED = 1500;
const RUNS = 9;

/** A modelled Pico that is offered more secrets than it can hold. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox({ token: async (folder) => modelCard(await createToken(folder)) });
  const rest = restClient(sandbox);
  const path = (index: number) => samplePath('full', index);
  const replacement = (index: number) => ({
    action: 'replace' as const,
    path: path(index),
    data: sampleData(),
  });
  const median = async (name: string, work: (run: number) => unknown) =>
    report({ name, value: percentile(await timedRuns(RUNS, work), 50), unit: 'ms' });

  let failed = 0;
  const value = await timed(
    async () =>
      ({ failed } = await rest.batch(Array.from({ length: OFFERED }, (_, index) => replacement(index)))),
  );
  report({ name: `REST: store ${OFFERED - failed} secrets and refuse ${failed}`, value, unit: 'ms' });
  await median('REST: refuse one more', async (run) => {
    if ((await rest.batch([replacement(OFFERED + run)])).failed === 0)
      throw new Error('The token is not full');
  });
  await median('REST: rotate one', (run) => rest.replaceSecret(path(50 * run), { data: sampleData() }));
  await median('Plugin: list', () => sandbox.hsm(['list']));
  await median('REST: delete one', (run) => rest.deleteSecret(path(50 * run)));

  const [node] = sandbox.nodes;
  await node?.agent.stop();
  const env = { ...node?.token.env, HSM_PIN: node?.token.pin };
  await median('hsm-token: verify', () =>
    sandbox.hsmToken(['verify', `--module=${node?.token.module}`], { env }),
  );
};
