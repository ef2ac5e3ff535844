import type { Entry } from '@hsm/protocol/page';
import type { Sealed } from '../sealed/read-sealed.ts';

/**
 * What a page can promise, given the entries that are `certain` to be on the card with it, and `all` those
 * that are written together. It must hold whichever of the rest reach the card.
 */
export function leastPathsFor(certain: readonly Entry[], all: readonly Entry[], sealed: Sealed): number {
  const { pathCount, leastPaths, winners } = sealed;
  const isHeld = ({ path }: Entry) => winners.get(path)?.forgotten === false;
  const added = (entries: readonly Entry[]) => entries.filter((entry) => !entry.forgotten && !isHeld(entry));
  // New paths must not make up for the ones that are missing.
  if (pathCount < leastPaths) return Math.max(leastPaths, pathCount + added(all).length + 1);
  return pathCount + added(certain).length - all.filter((entry) => entry.forgotten && isHeld(entry)).length;
}
