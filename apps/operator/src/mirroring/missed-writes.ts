import { secrets } from '@hsm/runtime/kube/kinds';
import { pause } from '@hsm/runtime/pause';
import * as z from 'zod';
import type { OperatorContext } from '../context.ts';
import { ClusterDocument } from '../fleet/cluster-document.ts';
import { isOlder, type VersionTag } from '../vault/version-tag.ts';

/** How long the reply to a write waits for its record. Should that fail, the leader makes it later. */
const SAVE_WAIT_MS = 2000;

/** By device, as pairs of path and version. */
const state = z.record(z.string(), z.array(z.tuple([z.string(), z.string()])));

/**
 * The newest version of each path that some token has missed. After a restart, it shows that a token is
 * behind one that is away. Nothing is written while every token takes every write.
 */
export interface MissedWrites {
  versionOf(device: string, path: string): VersionTag | undefined;
  /** Neither of these rejects. */
  add(device: string, versions: readonly (readonly [path: string, version: VersionTag])[]): Promise<void>;
  clear(device: string): Promise<void>;
}

export async function startMissedWrites(context: OperatorContext): Promise<MissedWrites> {
  // A Secret, since it names paths.
  const document = new ClusterDocument(context, secrets, 'missed-writes', state);
  let index = new Map<string, Map<string, VersionTag>>();
  document.onChange(() => {
    index = new Map(Object.entries(document.value).map(([device, pairs]) => [device, new Map(pairs)]));
  });
  await document.start(context.signal);

  async function save(edit: (draft: z.output<typeof state>) => unknown): Promise<void> {
    const saved = new AbortController();
    document
      .update(edit)
      .catch((error: unknown) => context.log.warn('Could not record what a token has missed', { error }))
      .finally(() => saved.abort());
    await pause(SAVE_WAIT_MS, saved.signal);
  }

  return {
    versionOf: (device, path) => index.get(device)?.get(path),
    async add(device, versions) {
      if (versions.length === 0) return;
      await save((draft) => {
        const known = new Map(draft[device]);
        for (const [path, version] of versions)
          if (!isOlder(version, known.get(path) ?? version)) known.set(path, version);
        draft[device] = [...known];
      });
    },
    async clear(device) {
      if (index.has(device)) await save((draft) => delete draft[device]);
    },
  };
}
