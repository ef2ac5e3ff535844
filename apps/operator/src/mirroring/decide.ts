import type { Token } from '../fleet/fleet.ts';
import { type Held, replaces, sameContent, sameVersion } from './lineage.ts';
import { isNewer, stampOf, versionOf } from './stamp.ts';

export type TokenFacts = Pick<Token, 'serial' | 'available' | 'index' | 'status' | 'returnedAt'>;

/** How one token's copy of a path compares with the newest. */
export type Standing<T extends TokenFacts = Token> =
  | { readonly token: T; readonly state: 'missing' | 'unknown'; readonly held?: undefined }
  | Holder<T>;

export interface Holder<T extends TokenFacts = Token> {
  readonly token: T;
  /** `conflicting` is never overwritten or served until a person chooses. */
  readonly state: 'current' | 'behind' | 'conflicting';
  readonly held: Held;
}

export interface Verdict<T extends TokenFacts = Token> {
  /** Unset when no token is known to have an entry that counts. */
  readonly newest: Held | undefined;
  /** In the order of the tokens. */
  readonly standings: readonly Standing<T>[];
}

export const isDamaged = (token: TokenFacts): boolean => (token.status?.store?.damage.length ?? 0) > 0;

/**
 * Finds the newest copy of a path among a device's approved tokens, and where each stands. Selection,
 * writes and mirroring all follow from this. Absent tokens count by their last index; numbers never do.
 */
export function decide<T extends TokenFacts>(tokens: readonly T[], path: string): Verdict<T> {
  const entries = tokens.map((token) => {
    const summary = token.index?.get(path);
    return { token, held: summary && { summary, stamp: stampOf(summary, token.serial) } };
  });
  const holders = entries.filter((entry): entry is { token: T; held: Held } => entry.held !== undefined);
  const dated = (held: Held) => originalOf(held, holders) ?? held;

  const counted = isHeldBack(tokens, holders) ? [] : holders;
  // Where nothing orders two copies, the first serves: so those in reach go first.
  const newest = counted
    .toSorted((a, b) => Number(b.token.available) - Number(a.token.available))
    .map(({ held }) => dated(held))
    .reduce<Held | undefined>((best, held) => (!best || outranks(held, best) ? held : best), undefined);

  const standings = entries.map(({ token, held }): Standing<T> => {
    if (!held) return { token, state: token.index && !isDamaged(token) ? 'missing' : 'unknown' };
    if (!newest) return { token, held, state: 'conflicting' };
    if (isCurrent(held, newest)) return { token, held, state: 'current' };
    return { token, held, state: replaces(newest, dated(held)) ? 'behind' : 'conflicting' };
  });
  return { newest, standings };
}

function outranks(a: Held, b: Held): boolean {
  const [aBroken, bBroken] = [!!a.summary.fault, !!b.summary.fault];
  if (aBroken !== bBroken) {
    // Broken plain objects do not say how old they are; a broken sealed entry does.
    const [broken, whole] = aBroken ? [a, b] : [b, a];
    const brokenWins = broken.stamp.kind === 'sealed' && isNewer(broken.stamp, whole.stamp);
    return brokenWins === aBroken;
  }
  return isNewer(a.stamp, b.stamp);
}

function isCurrent(held: Held, newest: Held): boolean {
  if (held.summary === newest.summary) return true;
  if (newest.stamp.kind === 'plain') return sameContent(held.summary, newest.summary);
  return sameVersion(versionOf(held.summary), newest.stamp) && !held.summary.fault === !newest.summary.fault;
}

/** The predecessor's mirror loses the time of a write, which the original still has. */
function originalOf({ stamp: copy }: Held, holders: readonly { held: Held }[]): Held | undefined {
  if (copy.kind !== 'plain' || !copy.timeIsBound) return undefined;
  return holders.find(
    ({ held: { stamp } }) =>
      stamp.kind === 'plain' &&
      !stamp.timeIsBound &&
      stamp.content === copy.content &&
      stamp.counter === copy.counter,
  )?.held;
}

/** What only a once-forgotten token holds may have been deleted while it was away. */
function isHeldBack(
  tokens: readonly TokenFacts[],
  holders: readonly { token: TokenFacts; held: Held }[],
): boolean {
  return (
    tokens.some(({ returnedAt }) => returnedAt === undefined) &&
    holders.every(
      ({ token: { returnedAt }, held: { summary, stamp } }) =>
        returnedAt !== undefined && !summary.deleted && (stamp.kind === 'plain' || stamp.clock <= returnedAt),
    )
  );
}
