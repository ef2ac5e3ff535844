import type { Entry as PageEntry } from '@hsm/protocol/page';
import { Metadata, type MutationResult, type Refused, type Version } from '@hsm/protocol/secret';
import type { Contents, PathState } from '../contents.ts';
import { toEntry } from '../revision.ts';
import { encodeEntry, type NewChunks } from '../sealed/page-codec.ts';
import { plainDigests } from '../sealed/plain-digests.ts';
import type { Budget, Usage } from './budget.ts';
import type { Decision, Facts } from './decide-mutation.ts';
import { objectsCost } from './layout.ts';
import type { Changes } from './plan-write.ts';
import { canDestroy } from './survey.ts';

/** A change to one path, decided once the path's state is known. */
export interface Request {
  readonly path: string;
  readonly decide: (facts: Facts) => Decision;
}

export interface Batch {
  /** What to answer, once `changes` are on the card. */
  readonly results: MutationResult[];
  readonly changes: Changes;
}

export function refusal(refused: Refused): MutationResult {
  return { outcome: { $case: 'refused', value: refused } };
}

/** Decides each request in turn, as if those before it had been stored. */
export function prepareBatch(
  requests: readonly Request[],
  contents: Contents,
  budget: Budget,
  next: Version,
): Batch {
  const decided = new Map<string, Extract<Decision, { kind: 'store' | 'forget' }>>();
  const stateOf = (path: string): PathState | undefined => {
    const decision = decided.get(path);
    if (!decision) return contents.paths.get(path);
    return decision.kind === 'store' ? { ...decision, plain: false } : undefined;
  };
  const results = requests.map(({ path, decide }): MutationResult => {
    const held = stateOf(path);
    const hasOlderObjects = !held?.plain && (contents.plain.has(path) || contents.replacedPlain.has(path));
    const decision = decide({ held, hasOlderObjects, damaged: contents.damage.length > 0, next });
    if (decision.kind === 'refuse') return refusal(decision.refused);
    if (decision.kind !== 'keep') decided.set(path, decision);
    const after = stateOf(path);
    const entry = after && toEntry(path, after.current);
    return { outcome: { $case: 'applied', value: { entry, changed: decision.kind !== 'keep' } } };
  });

  const entries = new Map<string, PageEntry>();
  const newChunks: NewChunks = new Map();
  const plainFreed = new Map<string, Usage>();
  let addsSecret = false;
  for (const [path, decision] of decided) {
    const before = contents.paths.get(path);
    // Plain objects that appeared under a sealed path are a conflict, for a person to settle.
    const own = before?.plain === false ? [] : (contents.plain.get(path)?.objects ?? []);
    const replaced = [...own, ...(contents.replacedPlain.get(path) ?? [])];
    const parts = decision.kind === 'store' ? decision : forgotten(decision.version);
    entries.set(path, encodeEntry({ ...parts, path, plainDigests: plainDigests(replaced) }, newChunks));
    plainFreed.set(path, objectsCost(budget, own.filter(canDestroy)));
    addsSecret ||= !parts.current.deleted && (before?.current.deleted ?? true);
  }
  return { results, changes: { entries, newChunks, plainFreed, addsSecret } };
}

function forgotten(version: Version) {
  const current = { version, ancestors: [], deleted: true, data: new Map(), metadata: Metadata.create() };
  return { current, forgotten: true };
}
