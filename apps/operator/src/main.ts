import { collectDefaultMetrics } from '@prometheus-io/client';
import { leadWhenElected } from '@hsm/runtime/election';
import { serveHealth } from '@hsm/runtime/health';
import { createLog } from '@hsm/runtime/log';
import { registry } from '@hsm/runtime/metrics';
import { runService } from '@hsm/runtime/service';
import { readConfig } from './config.ts';
import { startContext } from './context.ts';
import { runHsmDeviceController } from './controllers/hsm-device/controller.ts';
import { deliveredVersions } from './delivery/delivered-versions.ts';
import { runDelivery } from './delivery/run-delivery.ts';
import { startFleet } from './fleet/start-fleet.ts';
import { startMissedWrites } from './mirroring/missed-writes.ts';
import { createTokenAdmin } from './pins/token-admin.ts';
import { serveRestApi } from './rest/serve.ts';
import { createVault } from './vault/create-vault.ts';

// The predecessor's Lease, so that the two never lead at once during an upgrade.
const LEASE_NAME = '64b68d60.j5t.io';

const log = createLog('info');
await runService(log, async (signal) => {
  const config = readConfig(process.env);
  log.level = config.logLevel;
  // The default sampling of the event loop would wake an idle process 100 times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  let isStarted = false;
  const isReady = () => isStarted && !signal.aborted;
  for (const port of new Set([config.healthPort, config.metricsPort])) {
    await serveHealth({ port, host: config.bindAddress, isReady });
  }

  const context = await startContext(config, log, signal);
  const [fleet, missed] = await Promise.all([startFleet(context), startMissedWrites(context)]);
  const vault = createVault({
    fleet,
    log,
    pki: context.pki,
    missed,
    delivered: deliveredVersions(context.hsmSecrets),
  });
  const admin = createTokenAdmin(context, fleet);
  const api = config.api.enabled ? await serveRestApi(context, { fleet, vault, admin }) : undefined;
  isStarted = true;

  const lead = async () => {
    await Promise.all([
      runHsmDeviceController(context, fleet, vault, signal),
      vault.lead(signal),
      runDelivery(context, fleet, vault, signal),
    ]);
  };
  const lease = { namespace: config.namespace, name: LEASE_NAME };
  if (config.leaderElection)
    await leadWhenElected({ kube: context.kube, lease, identity: config.podName, log }, signal, lead);
  else await lead();
  await api?.close();
});
