import { secretNameOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { GROUP } from '@hsm/api/resources/kind';
import type { Notice } from '@hsm/runtime/events';
import { ignoreNotFound, type KubeClient } from '@hsm/runtime/kube/client';
import type { Kind, KubeObject, Wire } from '@hsm/runtime/kube/kind';
import { daemonSets, deployments, statefulSets } from '@hsm/runtime/kube/kinds';
import type { V1PodSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import { asLabelValue } from '../../delivery/ownership.ts';
import { listed } from '../../delivery/verdict.ts';

type Workload = KubeObject & { spec?: { template: Wire<V1PodTemplateSpec> } };

const KINDS: readonly Kind<Workload>[] = [deployments, statefulSets, daemonSets];

/** Changes this close together make one rollout. */
const QUIET_MS = 2000;
/** A steady stream of changes delays a rollout no longer than this. */
const MAX_DELAY_MS = 30_000;

/** Holds back each resource's rollout until its data has stopped changing. */
export class Bursts {
  readonly #bursts = new Map<string, { checksum: string; firstAt: number; lastAt: number }>();

  /** How long the rollout of the data with this checksum must still wait. */
  delayMs(key: string, checksum: string, now = performance.now()): number {
    const earlier = this.#bursts.get(key);
    const burst =
      earlier?.checksum === checksum ? earlier : { checksum, firstAt: earlier?.firstAt ?? now, lastAt: now };
    this.#bursts.set(key, burst);
    return Math.max(0, Math.min(burst.lastAt + QUIET_MS, burst.firstAt + MAX_DELAY_MS) - now);
  }

  end(key: string): void {
    this.#bursts.delete(key);
  }
}

/** Whether pods with this spec read the Secret. Image pull credentials are read at each pull, so do not count. */
export function usesSecret(pod: Wire<V1PodSpec> | undefined, name: string): boolean {
  const containers = [...(pod?.containers ?? []), ...(pod?.initContainers ?? [])];
  return [
    ...containers.flatMap(({ env = [], envFrom = [] }) => [
      ...env.map(({ valueFrom }) => valueFrom?.secretKeyRef?.name),
      ...envFrom.map(({ secretRef }) => secretRef?.name),
    ]),
    ...(pod?.volumes ?? []).flatMap(({ secret, projected }) => [
      secret?.secretName,
      ...(projected?.sources ?? []).map((source) => source.secret?.name),
    ]),
  ].includes(name);
}

async function findWorkloads(kube: KubeClient, resource: HSMSecret, kind: Kind<Workload>) {
  const { namespace } = resource.metadata;
  const { auto, workloads = [] } = resource.spec.restart ?? {};
  const names = workloads.filter((workload) => workload.kind === kind.kind).map(({ name }) => name);
  const candidates = auto
    ? await kube.list(kind, { namespace })
    : await Promise.all(names.map((name) => kube.get(kind, { namespace, name })));
  return candidates
    .filter((workload) => workload !== undefined)
    .filter(
      ({ metadata, spec }) =>
        names.includes(metadata.name) || usesSecret(spec?.template.spec, secretNameOf(resource)),
    )
    .map((workload) => ({ kind, workload, label: `${kind.kind}/${workload.metadata.name}` }));
}

/** Rolls out a resource's workloads. Each is stamped with the data's checksum, so a repeat changes nothing. */
export async function restartWorkloads(
  kube: KubeClient,
  resource: HSMSecret,
  checksum: string,
  notices: Notice[],
): Promise<void> {
  const found = (await Promise.all(KINDS.map((kind) => findWorkloads(kube, resource, kind)))).flat();
  const annotation = `restart.${GROUP}/${asLabelValue(resource.metadata.name)}`;
  const stamp = { spec: { template: { metadata: { annotations: { [annotation]: checksum } } } } };
  const due = found.filter(
    ({ workload }) => workload.spec?.template.metadata?.annotations?.[annotation] !== checksum,
  );
  // One workload that refuses its patch must not hold up the others.
  const results = await Promise.allSettled(
    due.map(({ kind, workload }) => kube.patch(kind, workload.metadata, stamp).catch(ignoreNotFound)),
  );

  const restarted = due
    .filter((_, index) => results[index]?.status === 'fulfilled')
    .map(({ label }) => label);
  if (restarted.length > 0) {
    notices.push({ type: 'Normal', reason: 'Restarted', message: `Restarted ${listed(restarted)}` });
  }
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;

  const missing = (resource.spec.restart?.workloads ?? [])
    .map(({ kind, name }) => `${kind}/${name}`)
    .filter((label) => !found.some((each) => each.label === label));
  if (missing.length > 0) {
    notices.push({
      type: 'Warning',
      reason: 'WorkloadNotFound',
      message: `There is no ${listed(missing)} to restart`,
    });
  }
}
