import type { Summary, Version } from '@hsm/protocol/secret';
import {
  isCertainlyLater,
  isLaterFromSameOrigin,
  isNewer,
  isUnixSeconds,
  type PlainStamp,
  type Stamp,
  versionOf,
} from './stamp.ts';

/** One token's entry for a path. */
export interface Held {
  readonly summary: Summary;
  readonly stamp: Stamp;
}

/**
 * Plain objects have no writer, and a hand edit leaves their version alone. So an entry that replaces
 * them lists their `content` as an ancestor's writer, under a clock that no real version has.
 */
const CONTENT_MARK = 1;

const isContentMark = ({ clock, writer }: Version) => clock === CONTENT_MARK && writer !== 0;

export const sameVersion = (a: Version, b: Version): boolean => a.clock === b.clock && a.writer === b.writer;

export const sameContent = (a: Summary, b: Summary): boolean =>
  !a.fault && !b.fault && a.deleted === b.deleted && (a.deleted || a.digest.equals(b.digest));

/** Whether `summary` is `version` or descends from it. */
export const covers = (summary: Summary, version: Version): boolean =>
  [versionOf(summary), ...summary.ancestors].some(
    ({ writer, clock }) => writer === version.writer && clock >= version.clock,
  );

const shareHistory = (a: Summary, b: Summary) =>
  a.ancestors.some(({ writer }) => b.ancestors.some((other) => other.writer === writer));

/** What a new version lists as ancestors in order to replace `held` wherever it is found. */
export function lineageOf({ summary, stamp }: Held): Version[] {
  if (stamp.kind === 'sealed') return [versionOf(summary), ...summary.ancestors];
  return [
    { clock: Math.max(versionOf(summary).clock, stamp.time), writer: 0 },
    { clock: CONTENT_MARK, writer: stamp.content },
  ];
}

/** Whether `newest` may overwrite `other` with nothing lost. If not, they were changed apart. */
export function replaces(newest: Held, other: Held): boolean {
  if (sameContent(newest.summary, other.summary)) return true;
  if (newest.stamp.kind === 'plain') {
    return (
      other.stamp.kind === 'plain' && !other.summary.fault && plainReplaces(newest, newest.stamp, other.stamp)
    );
  }
  // Tombstones are dropped in time, so a secret made afresh need not descend from one.
  if (other.summary.deleted && !shareHistory(newest.summary, other.summary)) return true;
  if (other.stamp.kind === 'sealed') return covers(newest.summary, other.stamp);

  const { content, time } = other.stamp;
  const marks = newest.summary.ancestors.filter(isContentMark);
  if (marks.some(({ writer }) => writer === content)) return true;
  if (other.summary.fault) return false;
  // Written on a token alone, by the offline tool or before a second token joined.
  if (marks.length === 0) return covers(newest.summary, versionOf(other.summary));
  return time > 0 && covers(newest.summary, { clock: time + 1, writer: 0 });
}

function plainReplaces({ summary }: Held, newest: PlainStamp, other: PlainStamp): boolean {
  if (!isNewer(newest, other)) return false;
  if (isLaterFromSameOrigin(newest, other)) return true;
  const counted = other.counter > 0 && newest.counter > other.counter;
  if (!isCertainlyLater(newest, other))
    return counted || (summary.deleted && other.counter > 0 && other.time === 0);
  // A later write under a counter that did not rise was made apart, unless the count began again.
  return (
    newest.counter > other.counter ||
    summary.deleted ||
    isUnixSeconds(other.counter) ||
    (newest.counter === 1 && other.counter > 1)
  );
}
