import { gzipSync } from 'node:zlib';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { launchChromium, newTab, pasteToken } from '../clients/console-browser.ts';
import { createUser } from '../clients/rest-users.ts';
import { type Benchmark, inParallel, percentile, timed, timedRuns } from './benchmark.ts';
import { sampleData, shapes } from './workload.ts';

const SECRETS = 1000;
const NAMESPACES = 300;

/** The console and the REST API under it, with 1,000 secrets granted to 300 namespaces. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox();
  await using browser = await launchChromium();
  const url = `${sandbox.operators[0]?.apiUrl}/web/`;
  const { api, token } = await createUser(sandbox, { role: 'admin' });
  await inParallel(NAMESPACES, (index) => sandbox.createNamespace(`team-${index}`));
  await api.batch(
    Array.from({ length: SECRETS }, (_, index) => ({
      action: 'replace',
      path: `team-${index % NAMESPACES}/secret-${index}`,
      data: sampleData(),
    })),
  );

  const script = await (await fetch(`${url}main.js`)).bytes();
  report({
    name: 'Script, gzipped',
    value: gzipSync(script).length / 1024,
    unit: 'KiB',
    target: { atMost: 150 },
  });

  const loads: number[] = [];
  for (let run = 0; run < 5; run++) {
    await using page = await newTab(browser);
    const load = async () => {
      await page.goto(`${url}#/secrets`);
      await pasteToken(page, token);
      await page.getByText('1,000 secrets').waitFor();
      await page.getByLabel('Search by path').fill('secret-999');
      await page.getByText('1 of 1,000 secrets').waitFor();
    };
    loads.push(await timed(load));
  }
  report({
    name: 'Load, sign in, list 1,000 secrets and find one (median)',
    value: percentile(loads, 50),
    unit: 'ms',
    target: { atMost: 1000 },
  });

  await using page = await newTab(browser);
  await page.goto(url);
  await pasteToken(page, token);
  for (const [index, [shape, makeData]] of Object.entries(shapes).entries()) {
    await api.replaceSecret(`shape-${index}`, { binaryData: makeData() });
    const value = await timed(async () => {
      await page.goto(`${url}#/secrets?path=shape-${index}`);
      await page.getByLabel('Reveal key', { exact: true }).click();
      await page.getByLabel('Hide key', { exact: true }).waitFor();
    });
    report({ name: `Open a secret and reveal a value: ${shape}`, value, unit: 'ms' });
  }

  const median = async (name: string, work: () => Promise<unknown>) =>
    report({ name: `${name} (median)`, value: percentile(await timedRuns(21, work), 50), unit: 'ms' });
  await median('REST: read one secret', () => api.readSecret('team-7/secret-7'));
  await median('REST: list 1,000 secrets with details', () => api.listSecrets({ details: true }));
  const tenant = await createUser(sandbox, { role: 'viewer', namespace: 'team-7' });
  const first = await timed(() => tenant.api.listSecrets());
  report({ name: "REST: a tenant's first list, among 300 namespaces", value: first, unit: 'ms' });
  await median("REST: a tenant's later lists", () => tenant.api.listSecrets());
};
