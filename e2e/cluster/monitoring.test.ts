import { runCommand } from '@hsm/testkit/run-command';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { alertRules, alertsFile, dashboardQueries } from './testing/monitoring-files.ts';

const folder = mkdtempSync(join(tmpdir(), 'hsm-alerts-'));
afterAll(() => rmSync(folder, { recursive: true }));

async function expectPromtoolToPass(command: string, content: object) {
  const file = join(folder, 'input.json');
  writeFileSync(file, JSON.stringify(content));
  expect(await runCommand('promtool', [command, 'rules', file], { allowFailure: true })).toMatchObject({
    code: 0,
    stderr: '',
  });
}

/** Half an hour of one value. */
const steady = (value: number) => `${value}+0x30`;

const HEALTHY = {
  'hsm_queue_depth{queue="HSMSecret"}': steady(0),
  'hsm_device_available_tokens{device="d",pod="a"}': steady(1),
  // One replica that cannot reach the agent is no reason to wake anyone.
  'hsm_device_available_tokens{device="d",pod="b"}': steady(0),
  'hsm_token_available{token="t"}': steady(1),
  'hsm_token_state{token="t",state="Healthy"}': steady(1),
  'hsm_token_pin_tries_left{token="t"}': steady(3),
  'hsm_token_used_bytes{token="t"}': steady(80),
  'hsm_token_total_bytes{token="t"}': steady(100),
  'hsm_token_damaged_objects{token="t"}': steady(0),
  'hsm_mirror_copies_total{result="failed"}': steady(4),
  'hsm_resources{kind="HSMSecret",ready="False",reason="Suspended"}': steady(1),
};

const FAULTS = {
  HSMOperatorDown: { 'hsm_queue_depth{queue="HSMSecret"}': '0 stale' },
  HSMDeviceUnavailable: { 'hsm_device_available_tokens{device="d",pod="a"}': steady(0) },
  HSMTokenUnavailable: { 'hsm_token_available{token="t"}': steady(0) },
  HSMTokenWaitingForApproval: { 'hsm_token_state{token="u",state="TokenNotApproved"}': steady(1) },
  HSMPinTriesLow: { 'hsm_token_pin_tries_left{token="t"}': steady(2) },
  HSMTokenNearlyFull: { 'hsm_token_used_bytes{token="t"}': steady(90) },
  HSMTokenDamaged: { 'hsm_token_damaged_objects{token="t"}': steady(1) },
  HSMMirroringFailing: { 'hsm_mirror_copies_total{result="failed"}': '0+1x30' },
  HSMResourcesNotReady: { 'hsm_resources{kind="HSMSecret",ready="False",reason="AccessDenied"}': steady(2) },
  HSMQueueBacklog: { 'hsm_queue_depth{queue="HSMSecret"}': steady(500) },
};

async function expectFiring(changes: object, alerts: string[]) {
  const input_series = Object.entries({ ...HEALTHY, ...changes }).map(([series, values]) => ({
    series,
    values,
  }));
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: '25m',
    exp_samples: alerts.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
  };
  await expectPromtoolToPass('test', {
    rule_files: [alertsFile],
    tests: [{ interval: '1m', input_series, promql_expr_test: [check] }],
  });
}

test('no alert fires while all is well', () => expectFiring({}, []));

test.each(alertRules)('$alert fires for its fault, and alone', ({ alert }) =>
  expectFiring(FAULTS[alert as keyof typeof FAULTS], [alert]),
);

test("the dashboard's queries parse", () =>
  expectPromtoolToPass('check', {
    groups: [
      {
        name: 'dashboard',
        rules: dashboardQueries.map((expr, index) => ({ record: `panel${index}`, expr })),
      },
    ],
  }));
