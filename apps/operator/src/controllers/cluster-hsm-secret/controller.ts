import { isDeepStrictEqual } from 'node:util';
import { clusterHsmSecrets, type ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import { durationMs } from '@hsm/api/resources/duration';
import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { matchesSelector } from '@hsm/api/resources/label-selector';
import { intentChanged } from '@hsm/runtime/intent';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf } from '@hsm/runtime/kube/kind';
import { readyCondition } from '@hsm/runtime/status';
import { isStalePlan } from '../../delivery/apply.ts';
import { Controller, isUpToDate, type Report } from '../../delivery/controller.ts';
import type { Services } from '../../delivery/services.ts';
import { activeLabels, onNamespaceChange } from '../../delivery/triggers.ts';
import { verdict, type Verdict } from '../../delivery/verdict.ts';
import { childFor, childNameOf, isAsTemplate, isChildOf, isSafeToDelete, parentNameOf } from './children.ts';

/** A child's state is `Ready`, or the reason why not. */
type States = ReadonlyMap<string, string>;

/** Children become Ready in a stream, which must not cost a write of their parent's status each. */
const PROGRESS_INTERVAL_MS = 200;
/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export function runClusterHsmSecretController(services: Services, signal: AbortSignal): Promise<void> {
  const { clusterHsmSecrets: parents, hsmSecrets: children } = services;
  const childrenOf = children.index((child) => [parentNameOf(child) ?? []].flat());
  const parentsWanting = parents.index((parent) => [childNameOf(parent)]);
  const controller = new Controller(services, {
    kind: clusterHsmSecrets,
    cache: parents,
    parentOf: ({ spec }) => spec.hsmSecretSpec.parentRef,
    reconcile: (parent) => reconcile(services, parent, childrenOf(parent.metadata.name)),
  });

  onNamespaceChange(services, () => controller.add(parents.keys()));
  const progressed = new Set<string>();
  children.onChange((_key, current, previous) => {
    const child = current ?? previous;
    const concerned = child ? [...parentsWanting(child.metadata.name), parentNameOf(child) ?? []].flat() : [];
    if (concerned.length === 0) return;
    const owners = (resource?: HSMSecret) => resource?.metadata.ownerReferences;
    if (intentChanged(current, previous) || !isDeepStrictEqual(owners(current), owners(previous))) {
      controller.add(concerned);
    } else if (current && previous && progressOf(current) !== progressOf(previous)) {
      for (const name of new Set(concerned).difference(progressed)) {
        progressed.add(name);
        setTimeout(() => progressed.delete(name) && controller.add([name]), PROGRESS_INTERVAL_MS);
      }
    }
  });
  return controller.run(signal);
}

function stateOf(child: HSMSecret): string {
  const ready = readyCondition(child);
  if (!ready || !isUpToDate(child) || child.metadata.deletionTimestamp) return 'Pending';
  return ready.status === 'True' ? 'Ready' : ready.reason;
}

const progressOf = (child: HSMSecret) => `${stateOf(child)} ${isSafeToDelete(child)}`;

async function reconcile(
  services: Services,
  parent: ClusterHSMSecret,
  childKeys: readonly string[],
): Promise<Report<ClusterHSMSecret> | undefined> {
  if (parent.metadata.deletionTimestamp) return undefined;
  const { kube, log, config, hsmSecrets: children } = services;
  const name = childNameOf(parent);
  const wanted = new Set(
    services.namespaces.keys().filter((namespace) => {
      const labels = activeLabels(services, namespace);
      return labels && matchesSelector(parent.spec.namespaceSelector, labels);
    }),
  );

  const ownChildren = () =>
    childKeys.flatMap((key) => children.get(key) ?? []).filter((child) => isChildOf(parent, child));
  const retains = parent.spec.hsmSecretSpec.deletionPolicy === 'Retain';
  const writes = new Map<string, () => Promise<unknown>>();
  for (const child of ownChildren()) {
    const { metadata } = child;
    const isWanted = metadata.name === name && wanted.has(metadata.namespace);
    // Unknown is not unmatched: a namespace that we have yet to see keeps its child.
    if (isWanted || metadata.deletionTimestamp || !activeLabels(services, metadata.namespace)) continue;
    const { uid, resourceVersion } = metadata;
    if (!retains || isSafeToDelete(child)) {
      writes.set(keyOf(metadata), () => kube.delete(hsmSecrets, metadata, { uid, resourceVersion }));
    } else if (child.spec.deletionPolicy !== 'Retain') {
      // One edit can both ask for Retain and drop the child, which must let go of its Secret first.
      const patch = { metadata: { resourceVersion }, spec: { deletionPolicy: 'Retain' } };
      writes.set(keyOf(metadata), async () =>
        children.remember(await kube.patch(hsmSecrets, metadata, patch)),
      );
    }
  }
  for (const namespace of wanted) {
    const key = keyOf({ namespace, name });
    const child = children.get(key);
    if (
      child &&
      (!isChildOf(parent, child) || child.metadata.deletionTimestamp || isAsTemplate(parent, child))
    )
      continue;
    const draft = childFor(parent, namespace, child);
    writes.set(key, async () =>
      children.remember(await (child ? kube.replace(hsmSecrets, draft) : kube.create(hsmSecrets, draft))),
    );
  }

  const refusals = new Map<string, string>();
  const pending = writes.entries();
  const work = async () => {
    for (const [key, write] of pending) {
      await write().catch((error: unknown) => {
        refusals.set(key, isStalePlan(error) ? 'Pending' : isKubeError(error) ? error.reason : 'SyncFailed');
        if (!isStalePlan(error)) log.warn('Could not write the child of a ClusterHSMSecret', { key, error });
      });
    }
  };
  await Promise.all(Array.from({ length: config.concurrency }, work));

  const stateIn = (namespace: string) => {
    const key = keyOf({ namespace, name });
    const child = children.get(key);
    if (child && !isChildOf(parent, child)) return 'NameConflict';
    return refusals.get(key) ?? (child ? stateOf(child) : 'Pending');
  };
  const states: States = new Map([...wanted].toSorted().map((namespace) => [namespace, stateIn(namespace)]));
  const failed = [...states].filter(([, state]) => state !== 'Ready');
  return {
    verdict: verdictOn(states.size, failed.length),
    status: {
      provisionedNamespaces: [...states.keys()].filter((namespace) => states.get(namespace) === 'Ready'),
      failedNamespaces: failed.map(([namespace, reason]) => ({ namespace, reason })),
      retained: (retains && ownChildren().every(isSafeToDelete)) || undefined,
    },
    isRoutine: failed.length > 0 && failed.every(([, state]) => state === 'Pending'),
    next:
      refusals.size > 0 ? 'retry' : { afterMs: Math.min(durationMs(parent.spec.refreshTime), MAX_TIMER_MS) },
  };
}

function verdictOn(total: number, failed: number): Verdict {
  if (total === 0) return verdict('Ready', 'No namespace matches namespaceSelector.');
  const message = `The HSMSecret is Ready in ${total - failed} of ${total} namespaces.`;
  if (failed === 0) return verdict('Ready', message);
  return verdict(failed < total ? 'PartiallyReady' : 'NotReady', `${message} See status.failedNamespaces.`);
}
