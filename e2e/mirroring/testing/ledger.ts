import type { Values } from './mirrored.ts';

/** Every put sets this key, beside one other, to its own number. */
export const LATEST = 'latest';

export interface Write {
  /** Rises with each write. */
  readonly number: number;
  readonly kind: 'merge' | 'replace' | 'delete';
  readonly key: string;
  /** False when the answer was lost, so it may or may not have been applied. */
  readonly acknowledged: boolean;
}

/**
 * What is wrong with a path after these writes. `losers` are the copies kept from conflicts, which
 * may be where an acknowledged merge now lives.
 */
export function violations(
  writes: readonly Write[],
  served: Values | undefined,
  losers: readonly (Values | undefined)[],
): string[] {
  const found: string[] = [];
  const clears = writes.filter(({ kind }) => kind !== 'merge');
  const lastClear = clears.at(-1)?.number ?? 0;
  const has = (copy: Values | undefined, key: string, number: number) => Number(copy?.[key]) >= number;

  const last = writes.findLast(({ acknowledged }) => acknowledged);
  if (last && last.kind !== 'delete' && last.number >= lastClear && !has(served, LATEST, last.number)) {
    found.push(`write ${last.number} is the last, and is not served`);
  }
  if (last?.kind === 'delete' && served && !has(served, LATEST, last.number)) {
    found.push(`delete ${last.number} was undone`);
  }
  for (const { number, kind, key, acknowledged } of writes) {
    const mustSurvive = acknowledged && kind !== 'delete' && number >= lastClear;
    if (mustSurvive && ![served, ...losers].some((copy) => has(copy, key, number))) {
      found.push(`write ${number} of ${key} was lost`);
    }
  }
  const cleared = clears.findLast(({ acknowledged }) => acknowledged)?.number ?? 0;
  if (losers.length === 0 && Object.keys(served ?? {}).some((key) => !has(served, key, cleared))) {
    found.push(`a key that ${cleared} removed came back`);
  }
  return found;
}
