import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { Informer } from '@hsm/runtime/informer';
import type { OperatorContext } from '../context.ts';
import { runClusterHsmSecretController } from '../controllers/cluster-hsm-secret/controller.ts';
import { runHsmPushSecretController } from '../controllers/hsm-push-secret/controller.ts';
import { runHsmSecretController } from '../controllers/hsm-secret/controller.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Vault } from '../vault/vault.ts';
import type { Services } from './services.ts';
import { TargetStore } from './target-store.ts';

/** The leader's work on HSMSecrets, ClusterHSMSecrets and HSMPushSecrets. It ends when the signal aborts. */
export async function runDelivery(
  context: OperatorContext,
  fleet: Fleet,
  vault: Vault,
  signal: AbortSignal,
): Promise<void> {
  const { kube, log } = context;
  const pushSecrets = new Informer(kube, hsmPushSecrets, log);
  const services: Services = {
    ...context,
    fleet,
    vault,
    stores: {
      Secret: new TargetStore(context, 'Secret', signal),
      ConfigMap: new TargetStore(context, 'ConfigMap', signal),
    },
    clusterHsmSecrets: new Informer(kube, clusterHsmSecrets, log),
  };
  const caches = [pushSecrets, services.clusterHsmSecrets, ...Object.values(services.stores)];
  await Promise.all(caches.map((cache) => cache.start(signal)));
  await Promise.all([
    runHsmSecretController(services, signal),
    runClusterHsmSecretController(services, signal),
    runHsmPushSecretController(services, pushSecrets, signal),
  ]);
}
