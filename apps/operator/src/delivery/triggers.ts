import { isDeepStrictEqual } from 'node:util';
import { storedPathOf } from '@hsm/api/resources/hsm-secret';
import type { Cache } from '@hsm/runtime/cache';
import type { KubeObject } from '@hsm/runtime/kube/kind';
import type { Namespace } from '@hsm/runtime/kube/kinds';
import type { Services } from './services.ts';

type Add = (keys: Iterable<string>, options?: { urgent: boolean }) => void;

/** Reports a namespace that came, went, began to go or was relabelled. */
export function onNamespaceChange({ namespaces }: Services, listener: (name: string) => void): void {
  const facts = (namespace: Namespace | undefined) =>
    namespace && [namespace.metadata.uid, namespace.metadata.labels, namespace.metadata.deletionTimestamp];
  namespaces.onChange((name, current, previous) => {
    if (!isDeepStrictEqual(facts(current), facts(previous))) listener(name);
  });
}

/** Adds each resource whose path, device or grant may have changed. */
export function followPaths<T extends KubeObject & { spec: { path?: string } }>(
  services: Services,
  resources: Cache<T>,
  add: Add,
): void {
  const atPath = resources.index((resource) => [storedPathOf(resource)]);
  const inNamespace = resources.index(({ metadata }) => [metadata.namespace ?? '']);
  services.vault.onChange(({ paths }) => {
    if (!paths) add(resources.keys());
    // Someone is waiting for a rotation, so it goes ahead of any backlog.
    else add(paths.flatMap(atPath), { urgent: true });
  });
  onNamespaceChange(services, (name) => add(inNamespace(name)));
}

/** The labels that decide a namespace's grants. Unset while it is not known yet or is being deleted. */
export function activeLabels({ namespaces }: Services, name: string): Record<string, string> | undefined {
  const metadata = namespaces.get(name)?.metadata;
  return metadata && !metadata.deletionTimestamp ? (metadata.labels ?? {}) : undefined;
}
