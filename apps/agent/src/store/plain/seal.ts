import { Refusal, type MutationResult } from '@hsm/protocol/secret';
import type { Contents } from '../contents.ts';
import { isForeign } from '../stored-object.ts';
import type { TokenStore } from '../token-store.ts';
import { checkPathFits, checkSize, refuse } from '../write/check-mutation.ts';
import type { Decision } from '../write/decide-mutation.ts';
import { writeBatch } from '../write/write-batch.ts';

/**
 * Moves plain secrets into pages: those named, or all but other applications'. Each keeps its version,
 * so that sealing a stale mirror does not make it the newest.
 */
export function seal(store: TokenStore, named: readonly string[] = []): Promise<Map<string, MutationResult>> {
  return store.exclusively(async (view, pages) => {
    const { contents } = view;
    const ours = [...contents.plain].filter(
      ([path, { objects }]) => contents.paths.get(path)?.plain !== false && !objects.every(isForeign),
    );
    const paths = named.length > 0 ? [...new Set(named)] : ours.map(([path]) => path).toSorted();
    const requests = paths.map((path) => ({ path, decide: () => decideSeal(path, contents) }));
    const results = await writeBatch(requests, view, pages);
    return new Map(results.map((result, index) => [paths[index] ?? '', result]));
  });
}

function decideSeal(path: string, { paths, plain }: Contents): Decision {
  const held = paths.get(path);
  if (held && !held.plain) return { kind: 'keep' };
  const refused =
    (held?.fault ? refuse(Refusal.UNKNOWN_STATE, held.fault) : undefined) ??
    (plain.has(path) ? checkPathFits(path) : refuse(Refusal.NOT_FOUND, 'it does not exist')) ??
    (held && checkSize(held.current));
  if (refused) return { kind: 'refuse', refused };
  // Metadata whose last key was deleted describes nothing, and only takes up a slot.
  return held
    ? { kind: 'store', current: held.current }
    : { kind: 'forget', version: { clock: 0, writer: 0 } };
}
