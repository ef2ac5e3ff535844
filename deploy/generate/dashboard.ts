const datasource = { type: 'prometheus', uid: '${datasource}' };

const rate = (counter: string, by: string) => `sum by (${by}) (rate(${counter}[$__rate_interval]))`;
const p99 = (histogram: string, by: string) =>
  `histogram_quantile(0.99, ${rate(`${histogram}_bucket`, `le, ${by}`)})`;

/** Each step is a colour, and the value from which it applies. */
const steps = (base: string, ...rest: [color: string, from: number][]) => ({
  thresholds: {
    mode: 'absolute',
    steps: [{ color: base, value: null }, ...rest.map(([color, value]) => ({ color, value }))],
  },
});

const panels: [type: string, title: string, expr: string, legend: string, defaults: object][] = [
  [
    'stat',
    'Open tokens',
    'max by (device) (hsm_device_available_tokens)',
    '{{device}}',
    steps('red', ['green', 1]),
  ],
  [
    'stat',
    'PIN tries left',
    'min by (token) (hsm_token_pin_tries_left)',
    '{{token}}',
    steps('red', ['green', 3]),
  ],
  [
    'bargauge',
    'Room used',
    'max by (token) (hsm_token_used_bytes / hsm_token_total_bytes)',
    '{{token}}',
    { unit: 'percentunit', min: 0, max: 1, ...steps('green', ['red', 0.85]) },
  ],
  [
    'timeseries',
    'Token state',
    'max by (token, state) (hsm_token_state)',
    '{{token}} {{state}}',
    { decimals: 0 },
  ],
  [
    'timeseries',
    'Resources',
    'max by (kind, reason) (hsm_resources)',
    '{{kind}} {{reason}}',
    { decimals: 0 },
  ],
  ['timeseries', 'Queue depth', 'max by (queue) (hsm_queue_depth)', '{{queue}}', { decimals: 0 }],
  ['timeseries', 'Syncs', rate('hsm_syncs_total', 'result'), '{{result}}', { unit: 'ops' }],
  [
    'timeseries',
    'Token calls',
    rate('hsm_token_calls_total', 'operation, result'),
    '{{operation}} {{result}}',
    { unit: 'ops' },
  ],
  ['timeseries', 'Mirror copies', rate('hsm_mirror_copies_total', 'result'), '{{result}}', { unit: 'ops' }],
  ['timeseries', 'Sync time, p99', p99('hsm_sync_duration_seconds', 'kind'), '{{kind}}', { unit: 's' }],
  [
    'timeseries',
    'Token call time, p99',
    p99('hsm_token_call_duration_seconds', 'operation'),
    '{{operation}}',
    { unit: 's' },
  ],
  [
    'timeseries',
    'REST API time, p99',
    p99('hsm_api_request_duration_seconds', 'route'),
    '{{route}}',
    { unit: 's' },
  ],
];

export const dashboard = {
  uid: 'hsm-secrets-operator',
  title: 'HSM Secrets Operator',
  schemaVersion: 39,
  refresh: '30s',
  time: { from: 'now-6h', to: 'now' },
  templating: { list: [{ name: 'datasource', type: 'datasource', query: 'prometheus' }] },
  panels: panels.map(([type, title, expr, legendFormat, defaults], index) => ({
    id: index + 1,
    type,
    title,
    datasource,
    gridPos: { x: (index % 3) * 8, y: Math.floor(index / 3) * 8, w: 8, h: 8 },
    fieldConfig: { defaults },
    targets: [{ refId: 'A', expr, legendFormat, instant: type !== 'timeseries' }],
  })),
};
