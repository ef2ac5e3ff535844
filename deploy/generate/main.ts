// Writes the files that are derived from the resource schemas and the chart.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dashboard } from './dashboard.ts';
import { valuesSchema } from './values-schema.ts';

const deploy = join(import.meta.dirname, '..');
const chart = join(deploy, 'helm/hsm-secrets-operator');
const writeJson = (path: string, value: object) => writeFileSync(path, `${JSON.stringify(value, null, 2)}\n`);

writeJson(join(chart, 'values.schema.json'), valuesSchema);
writeJson(join(chart, 'files/dashboard.json'), dashboard);

const rendered = execFileSync(
  'helm',
  ['template', 'hsm-secrets-operator', chart, '--namespace=hsm-secrets-operator-system', '--no-hooks'],
  { encoding: 'utf8', stdio: 'pipe' },
);
const helmOnly = /^ *(# Source:|helm\.sh\/chart:|app\.kubernetes\.io\/managed-by: Helm).*\n/gm;
writeFileSync(
  join(deploy, 'manifests/operator.yaml'),
  `# The chart with its default values. Do not edit: run \`npm run generate\`.\n${rendered.replace(helmOnly, '')}`,
);
