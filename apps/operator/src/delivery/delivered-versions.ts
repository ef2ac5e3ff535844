import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Cache } from '@hsm/runtime/cache';
import type { VersionTag } from '../vault/version-tag.ts';

export const sourceName = ({ device, path }: { device: string; path: string }) => `${device}:${path}`;

/** The versions of a path that have reached Secrets: after a restart, the only sign that a token is behind. */
export function deliveredVersions(
  resources: Cache<HSMSecret>,
): (device: string, path: string) => VersionTag[] {
  // Counted, so that a look-up costs the same however many resources share a path.
  const counts = new Map<string, Map<VersionTag, number>>();
  const count = (resource: HSMSecret | undefined, step: 1 | -1) => {
    const source = resource?.status.source;
    if (!source) return;
    const versions = counts.get(sourceName(source)) ?? new Map<VersionTag, number>();
    const total = (versions.get(source.version) ?? 0) + step;
    if (total > 0) versions.set(source.version, total);
    else versions.delete(source.version);
    if (versions.size > 0) counts.set(sourceName(source), versions);
    else counts.delete(sourceName(source));
  };
  for (const resource of resources.values()) count(resource, 1);
  resources.onChange((_key, current, previous) => {
    count(current, 1);
    count(previous, -1);
  });
  return (device, path) => [...(counts.get(sourceName({ device, path }))?.keys() ?? [])];
}
