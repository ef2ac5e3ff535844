import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import type { ParentRef } from '@hsm/api/resources/delivery-fields';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets, storedPathOf } from '@hsm/api/resources/hsm-secret';
import { ignoreNotFound, type KubeClient } from '@hsm/runtime/kube/client';
import type { Kind } from '@hsm/runtime/kube/kind';

/** A resource that uses a stored path. */
export interface PathUser {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly parentRef: Pick<ParentRef, 'name' | 'namespace'> | undefined;
  /** Whether an operator has ever written its status. */
  readonly handled: boolean;
  /** Unset for a ClusterHSMSecret and its children, which need no rule. */
  readonly needs?: { namespace: string; path: string; write: boolean; device: string | undefined };
}

export async function listPathUsers(kube: KubeClient): Promise<PathUser[]> {
  const [readers, pushers, clusterWide] = await Promise.all([
    listAll(kube, hsmSecrets),
    listAll(kube, hsmPushSecrets),
    listAll(kube, clusterHsmSecrets),
  ]);
  const namespaced = (
    kind: string,
    resource: (typeof readers | typeof pushers)[number],
    write: boolean,
  ): PathUser => {
    const { metadata, spec } = resource;
    const { name, namespace } = metadata;
    const isChild = metadata.ownerReferences?.some((owner) => owner.kind === clusterHsmSecrets.kind);
    const needs = isChild
      ? undefined
      : { namespace, path: storedPathOf(resource), write, device: spec.device };
    return { kind, namespace, name, parentRef: spec.parentRef, handled: isHandled(resource), needs };
  };
  return [
    ...readers.map((reader) => namespaced(hsmSecrets.kind, reader, Boolean(reader.spec.generate?.length))),
    ...pushers.map((pusher) => namespaced(hsmPushSecrets.kind, pusher, true)),
    ...clusterWide.map((resource) => ({
      kind: clusterHsmSecrets.kind,
      name: resource.metadata.name,
      parentRef: resource.spec.hsmSecretSpec.parentRef,
      handled: isHandled(resource),
    })),
  ];
}

/** The predecessor's CRDs give `status` no default. */
function isHandled({ status }: { status?: { conditions?: { reason: string }[] } }): boolean {
  return status?.conditions?.some(({ reason }) => reason !== 'Unclaimed') ?? false;
}

/** A kind whose CRD is missing has no objects. */
export async function listAll<Resource>(kube: KubeClient, kind: Kind<Resource>): Promise<Resource[]> {
  return (await kube.list(kind).catch(ignoreNotFound)) ?? [];
}
