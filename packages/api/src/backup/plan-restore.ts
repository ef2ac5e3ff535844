import type { BackupSecret } from './backup.ts';
import { diffKeys, hasChanges, type KeyDiff } from './diff-keys.ts';

export interface RestoreStep<Secret = BackupSecret> {
  /** `keep`: the token holds other values, and overwriting was not asked for. */
  readonly action: 'create' | 'overwrite' | 'keep' | 'same';
  readonly secret: Secret;
  /** From what the token holds to what the backup holds. */
  readonly diff: KeyDiff;
}

/**
 * Decides what a restore does with each secret. It never deletes a path.
 * `stored` gives a path's current values, or `undefined` only if the path is known to be absent.
 */
export function planRestore<Secret extends Pick<BackupSecret, 'path' | 'data'>>(
  secrets: readonly Secret[],
  stored: (path: string) => ReadonlyMap<string, Uint8Array> | undefined,
  { overwrite }: { readonly overwrite: boolean },
): RestoreStep<Secret>[] {
  return secrets.map((secret) => {
    const current = stored(secret.path);
    const diff = diffKeys(current ?? new Map(), secret.data);
    if (!current) return { action: 'create', secret, diff };
    if (!hasChanges(diff)) return { action: 'same', secret, diff };
    return { action: overwrite ? 'overwrite' : 'keep', secret, diff };
  });
}
