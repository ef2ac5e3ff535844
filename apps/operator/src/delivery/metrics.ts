import type { Cache } from '@hsm/runtime/cache';
import type { KubeObject } from '@hsm/runtime/kube/kind';
import { registry } from '@hsm/runtime/metrics';
import { readyCondition, type StandardStatus } from '@hsm/runtime/status';
import { Counter, Gauge, Histogram } from '@prometheus-io/client';

export const syncs = new Counter({
  name: 'hsm_syncs_total',
  help: 'Reconciles, by kind and result: converged, waiting, stalled or error.',
  labelNames: ['kind', 'result'],
  registers: [registry],
});

export const syncDurations = new Histogram({
  name: 'hsm_sync_duration_seconds',
  help: 'How long a reconcile takes.',
  labelNames: ['kind'],
  buckets: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30],
  registers: [registry],
});

/** The resources that `hsm_resources` counts. */
export const counted = new Set<Cache<KubeObject & { status: StandardStatus }>['values']>();

registry.registerMetric(
  new Gauge({
    name: 'hsm_resources',
    help: 'Resources, by kind and by the status and reason of their Ready condition.',
    labelNames: ['kind', 'ready', 'reason'],
    registers: [],
    collect() {
      this.reset();
      for (const resource of counted.values().flatMap((resources) => resources())) {
        const ready = readyCondition(resource);
        this.inc({
          kind: resource.kind,
          ready: ready?.status ?? 'Unknown',
          reason: ready?.reason ?? 'Unclaimed',
        });
      }
    },
  }),
);
