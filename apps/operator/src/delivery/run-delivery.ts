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
  const services: Services = {
    ...context,
    fleet,
    vault,
    stores: {
      Secret: new TargetStore(context, 'Secret', signal),
      ConfigMap: new TargetStore(context, 'ConfigMap', signal),
    },
  };
  await Promise.all(Object.values(services.stores).map((store) => store.start()));
  await Promise.all([
    runHsmSecretController(services, signal),
    runClusterHsmSecretController(services, signal),
    runHsmPushSecretController(services, signal),
  ]);
}
