type Values = ReadonlyMap<string, Uint8Array>;

export interface KeyDiff {
  readonly added: readonly string[];
  readonly changed: readonly string[];
  readonly removed: readonly string[];
}

/** The keys that differ between two versions of a secret, each list sorted. */
export function diffKeys(before: Values, after: Values): KeyDiff {
  const keys = [...new Set([...before.keys(), ...after.keys()])].sort();
  return {
    added: keys.filter((key) => !before.has(key)),
    changed: keys.filter((key) => {
      const [old, next] = [before.get(key), after.get(key)];
      return old && next && (old.length !== next.length || old.some((byte, index) => byte !== next[index]));
    }),
    removed: keys.filter((key) => !after.has(key)),
  };
}

export function hasChanges({ added, changed, removed }: KeyDiff): boolean {
  return added.length + changed.length + removed.length > 0;
}
