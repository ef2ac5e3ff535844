import { PinTries } from '@hsm/protocol/agent';
import { registry } from '@hsm/runtime/metrics';
import { Gauge } from '@prometheus-io/client';
import type { Token } from './fleet.ts';
import type { LiveFleet } from './live-fleet.ts';

type Sample = readonly [labels: Record<string, string>, value: number | undefined];

/** PKCS#11 gives no count. These are exact for a token with three tries, and a lower bound with more. */
const TRIES_LEFT: Partial<Record<PinTries, number>> = {
  [PinTries.FULL]: 3,
  [PinTries.LOW]: 2,
  [PinTries.FINAL]: 1,
  [PinTries.NONE]: 0,
};

function gauge(name: string, help: string, labelNames: string[], samples: () => Sample[]): void {
  registry.registerMetric(
    new Gauge({
      name,
      help,
      labelNames,
      registers: [],
      collect() {
        this.reset();
        for (const [labels, value] of samples()) if (value !== undefined) this.set(labels, value);
      },
    }),
  );
}

export function registerFleetMetrics(fleet: LiveFleet): void {
  const tokenLabels = ['device', 'token', 'node'];
  const tokens = () =>
    fleet
      .devices()
      .flatMap(({ key, tokens }) =>
        tokens.map((token) => ({ token, labels: { device: key, token: token.serial, node: token.node } })),
      );
  const tokenGauge = (name: string, help: string, valueOf: (token: Token) => number | undefined) =>
    gauge(name, help, tokenLabels, () => tokens().map(({ token, labels }) => [labels, valueOf(token)]));

  tokenGauge('hsm_token_available', 'Whether an approved token is open and answering.', (token) =>
    token.trust === 'approved' ? Number(token.available) : undefined,
  );
  tokenGauge(
    'hsm_token_pin_tries_left',
    'PIN tries left: 3 for all, 2 after a wrong PIN, 1 for the last, 0 when locked.',
    ({ status }) => status && TRIES_LEFT[status.pinTries],
  );
  tokenGauge(
    'hsm_token_used_bytes',
    'Bytes in use on a token.',
    ({ status }) => status?.store?.room?.usedBytes,
  );
  tokenGauge(
    'hsm_token_total_bytes',
    'Bytes that a token with a known limit can hold.',
    ({ status }) => status?.store?.room?.totalBytes || undefined,
  );
  tokenGauge(
    'hsm_token_damaged_objects',
    'Objects on a token that cannot be read.',
    ({ status }) => status?.store?.damage.length,
  );
  gauge('hsm_token_state', 'Always 1; the state is Healthy or a reason.', [...tokenLabels, 'state'], () =>
    tokens().map(({ token, labels }) => [{ ...labels, state: token.problem?.reason ?? 'Healthy' }, 1]),
  );
  gauge('hsm_device_available_tokens', 'Tokens of an HSMDevice that are available.', ['device'], () =>
    fleet
      .devices()
      .map(({ key, tokens }) => [{ device: key }, tokens.filter((token) => token.available).length]),
  );
  gauge('hsm_agent_connected', 'Whether an agent is answering this replica.', ['node'], () =>
    fleet.agents.all().map(({ node, session }) => [{ node }, session ? 1 : 0]),
  );
}
