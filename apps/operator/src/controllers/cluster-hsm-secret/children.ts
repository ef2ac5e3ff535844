import { isDeepStrictEqual } from 'node:util';
import { clusterHsmSecrets, type ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import { GROUP } from '@hsm/api/resources/kind';
import { matchesSelector } from '@hsm/api/resources/label-selector';
import { readyCondition } from '@hsm/runtime/status';
import { asLabelValue } from '../../delivery/ownership.ts';
import type { Services } from '../../delivery/services.ts';

const PARENT_LABEL = `${GROUP}/cluster-hsm-secret`;

export const childNameOf = ({ metadata, spec }: ClusterHSMSecret) => spec.hsmSecretName ?? metadata.name;

const parentReferenceOf = ({ metadata }: HSMSecret) =>
  metadata.ownerReferences?.find(
    ({ apiVersion, kind }) => apiVersion === clusterHsmSecrets.apiVersion && kind === clusterHsmSecrets.kind,
  );

export const parentNameOf = (resource: HSMSecret) => parentReferenceOf(resource)?.name;

export function isChildOf(parent: ClusterHSMSecret, resource: HSMSecret): boolean {
  return parentReferenceOf(resource)?.uid === parent.metadata.uid;
}

function hasTemplateSpec(parent: ClusterHSMSecret, child: HSMSecret): boolean {
  return isDeepStrictEqual(child.spec, parent.spec.hsmSecretSpec);
}

export function isAsTemplate(parent: ClusterHSMSecret, child: HSMSecret): boolean {
  const isLabelled = child.metadata.labels?.[PARENT_LABEL] === asLabelValue(parent.metadata.name);
  return isLabelled && hasTemplateSpec(parent, child);
}

/** Whether a child's Secret would outlast it. One that has retained from the start never owned any. */
export function isSafeToDelete(child: HSMSecret): boolean {
  const { generation } = child.metadata;
  // Two edits that status has not seen may have been to Delete and back.
  const isRecent = generation - (readyCondition(child)?.observedGeneration ?? 0) <= 1;
  return (
    child.spec.deletionPolicy === 'Retain' &&
    (generation === 1 || (child.status.retained === true && isRecent))
  );
}

/** The child that a parent wants in a namespace, keeping what others have put in the metadata of `existing`. */
export function childFor(parent: ClusterHSMSecret, namespace: string, existing?: HSMSecret) {
  const { apiVersion, kind, metadata, spec } = parent;
  return {
    metadata: {
      ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }],
      ...existing?.metadata,
      namespace,
      name: childNameOf(parent),
      labels: { ...existing?.metadata.labels, [PARENT_LABEL]: asLabelValue(metadata.name) },
    },
    spec: spec.hsmSecretSpec,
  };
}

/**
 * Whether a ClusterHSMSecret grants a resource its path. A tenant can forge everything about a child, so it
 * must be the very resource that the parent would make there now, its name included: that is the default path.
 */
export function isGrantedByParent(
  { clusterHsmSecrets: parents }: Pick<Services, 'clusterHsmSecrets'>,
  resource: HSMSecret,
  namespaceLabels: Readonly<Record<string, string>>,
): boolean {
  const parent = parents.get(parentNameOf(resource) ?? '');
  return (
    parent !== undefined &&
    !parent.metadata.deletionTimestamp &&
    isChildOf(parent, resource) &&
    resource.metadata.name === childNameOf(parent) &&
    matchesSelector(parent.spec.namespaceSelector, namespaceLabels) &&
    hasTemplateSpec(parent, resource)
  );
}
