import { registry } from '@hsm/runtime/metrics';
import { Counter, Histogram } from '@prometheus-io/client';

const calls = new Counter({
  name: 'hsm_token_calls_total',
  help: 'Calls to PKCS#11 modules, by operation and by result: ok or an error code.',
  labelNames: ['operation', 'result'],
  registers: [registry],
});

const duration = new Histogram({
  name: 'hsm_token_call_duration_seconds',
  help: 'How long calls to PKCS#11 modules take.',
  labelNames: ['operation'],
  buckets: [0.001, 0.01, 0.05, 0.25, 1, 5, 30],
  registers: [registry],
});

export function recordCall(operation: string, seconds: number, code = 'ok'): void {
  calls.inc({ operation, result: code });
  duration.observe({ operation }, seconds);
}
