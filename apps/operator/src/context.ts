import { clusterHsmSecrets, type ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmPushSecrets, type HSMPushSecret } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { EventRecorder } from '@hsm/runtime/events';
import { Informer } from '@hsm/runtime/informer';
import { KubeClient } from '@hsm/runtime/kube/client';
import { namespaces, type Namespace } from '@hsm/runtime/kube/kinds';
import type { Log } from '@hsm/runtime/log';
import type { Config } from './config.ts';
import { startPki, type Pki } from './pki/pki.ts';

/** What every part of the operator shares, on every replica. */
export interface OperatorContext {
  readonly config: Config;
  readonly kube: KubeClient;
  readonly log: Log;
  readonly events: EventRecorder;
  readonly pki: Pki;
  /** Aborts when the process is shutting down. */
  readonly signal: AbortSignal;
  /** Metadata only. */
  readonly namespaces: Informer<Namespace>;
  readonly hsmSecrets: Informer<HSMSecret>;
  readonly clusterHsmSecrets: Informer<ClusterHSMSecret>;
  readonly hsmPushSecrets: Informer<HSMPushSecret>;
}

const COMPONENT = 'hsm-secrets-operator';

/** Resolves once the caches are filled and the keys are loaded. */
export async function startContext(config: Config, log: Log, signal: AbortSignal): Promise<OperatorContext> {
  const kube = KubeClient.connect(COMPONENT);
  const caches = {
    namespaces: new Informer(kube, namespaces, log, { metadataOnly: true }),
    hsmSecrets: new Informer(kube, hsmSecrets, log),
    clusterHsmSecrets: new Informer(kube, clusterHsmSecrets, log),
    hsmPushSecrets: new Informer(kube, hsmPushSecrets, log),
  };
  const [pki] = await Promise.all([
    startPki(kube, config, log, signal),
    ...Object.values(caches).map((cache) => cache.start(signal)),
  ]);
  return { config, kube, log, events: new EventRecorder(kube, COMPONENT, log), pki, signal, ...caches };
}
