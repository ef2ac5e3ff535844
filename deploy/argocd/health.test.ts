import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { statusFor } from '@hsm/runtime/status';
import { runCommand } from '@hsm/testkit/run-command';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';

const { data } = parse(readFileSync(join(import.meta.dirname, 'health.yaml'), 'utf8'));

function toLua(value: unknown): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const field = ([key, item]: [string, unknown]) =>
    Array.isArray(value) ? toLua(item) : `${key}=${toLua(item)}`;
  return `{${Object.entries(value).map(field).join(',')}}`;
}

/** Argo CD runs Lua 5.1, and by default without the string library. */
async function assess(resource: object): Promise<string> {
  const input = `
    local check = function() ${data['resource.customizations.health.hsm.j5t.io_HSMSecret']} end
    local health = setfenv(check, { obj = ${toLua(resource)}, ipairs = ipairs })()
    io.write(health.status, " - ", health.message)`;
  return (await runCommand('lua5.1', ['-'], { input })).stdout;
}

const metadata = { name: 'db', uid: '1', resourceVersion: '1', generation: 2 };
const unseen = { metadata, status: { observedGeneration: -1 } };
const after = (state: 'converged' | 'waiting' | 'stalled', reason: string) => ({
  metadata,
  status: statusFor(unseen, { state, reason, message: 'why' }),
});
const unclaimed = { type: 'Ready', status: 'Unknown', reason: 'Unclaimed', message: 'Check parentRef' };

test.each([
  ['Healthy - why', after('converged', 'Synced')],
  ['Progressing - DeviceUnavailable: why', after('waiting', 'DeviceUnavailable')],
  ['Degraded - AccessDenied: why', after('stalled', 'AccessDenied')],
  ['Progressing - Waiting for the operator', unseen],
  ['Progressing - Waiting for the operator', { metadata }],
  ['Progressing - Check parentRef', { metadata, status: { conditions: [unclaimed] } }],
  [
    'Progressing - Waiting for the operator to see the change',
    { ...after('converged', 'Synced'), metadata: { generation: 3 } },
  ],
  ['Suspended - spec.suspend is set', { ...after('converged', 'Synced'), spec: { suspend: true } }],
])('reports %s', async (health, resource) => {
  expect(await assess(resource)).toBe(health);
});
