import { secretNameOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Cache } from '@hsm/runtime/cache';
import { keyOf } from '@hsm/runtime/kube/kind';
import type { Rivals } from './ownership.ts';
import { claimsOn, type Target, type TargetKind } from './target.ts';

export interface Place {
  readonly kind: TargetKind;
  readonly name: string;
  /** The spec no longer names it, so what was written there is to be taken away. */
  readonly former: boolean;
}

/** Every object that a resource writes to or has written to, its Secret first. */
export function footprintOf(resource: HSMSecret): Place[] {
  const { spec, status } = resource;
  const places = (kind: TargetKind, wanted: string[], written: string[]) =>
    [...new Set([...wanted, ...written])].map((name) => ({ kind, name, former: !wanted.includes(name) }));
  return [
    ...places('Secret', [secretNameOf(resource)], status.secretRef?.name ? [status.secretRef.name] : []),
    ...places('ConfigMap', spec.configMaps?.map(({ name }) => name) ?? [], status.configMaps ?? []),
  ];
}

/** The claims on an object of the HSMSecrets that still write to it. A retained object outlives its claim. */
export function liveClaims(resources: Cache<HSMSecret>, target: Target | undefined, except?: string): Rivals {
  const isLive = (name: string) => {
    const resource = resources.get(keyOf({ namespace: target?.metadata.namespace, name }));
    return (
      resource &&
      footprintOf(resource).some(
        (place) => place.kind === target?.kind && place.name === target.metadata.name,
      )
    );
  };
  return new Map(
    claimsOn(target)
      .entries()
      .filter(([name]) => name !== except && isLive(name)),
  );
}
