import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chartFolder } from '@hsm/testkit/repository';
import { parse } from 'yaml';

export const alertsFile = join(chartFolder, 'files/alerts.yaml');

const alerts = parse(readFileSync(alertsFile, 'utf8')) as {
  groups: { rules: { alert: string; expr: string }[] }[];
};
export const alertRules = alerts.groups.flatMap(({ rules }) => rules);

const dashboard = JSON.parse(readFileSync(join(chartFolder, 'files/dashboard.json'), 'utf8')) as {
  panels: { targets: { expr: string }[] }[];
};
export const dashboardQueries = dashboard.panels.flatMap(({ targets }) =>
  targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '1m')),
);
