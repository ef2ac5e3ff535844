import { hash } from 'node:crypto';
import { Metadata, type Summary, type Version } from '@hsm/protocol/secret';
import { SYNC_SOURCE, syncTimestamp, syncVersion } from '@hsm/protocol/sync-labels';

/** A version that we wrote. Clock and writer order it fully. */
export interface SealedStamp extends Version {
  readonly kind: 'sealed';
}

/** What is known of the age of plain objects, or of a mirror's copy of them. */
export interface PlainStamp {
  readonly kind: 'plain';
  /** `sync.version`: a counter that restarts after a delete, Unix seconds, or 0. */
  readonly counter: number;
  /** In epoch milliseconds; 0 if unknown. */
  readonly time: number;
  /** The predecessor stamps a mirror's copy with the time of copying, so the write came earlier. */
  readonly timeIsBound: boolean;
  /** Stands for the data, which a hand edit changes under an unchanged counter. */
  readonly content: number;
  /** Stands for the token that has the plain objects. */
  readonly origin: number;
  /** When we copied it from there; 0 for the objects themselves. */
  readonly copiedAt: number;
}

export type Stamp = SealedStamp | PlainStamp;

/** The predecessor's early releases wrote the time in place of a counter. */
export const isUnixSeconds = (counter: number): boolean => counter >= 1e9 && counter < 1e10;

/** A tombstone's `content`. */
const NO_CONTENT = 1;

const digestPrefix = ({ digest }: Summary) => (digest.length < 4 ? 0 : digest.readUInt32BE());

/** A token's serial as a writer id. 0 is taken by plain objects. */
export const originOf = (serial: string): number => hash('sha256', serial, 'buffer').readUInt32BE() || 1;

export const versionOf = (entry: { version: Version | undefined }): Version =>
  entry.version ?? { clock: 0, writer: 0 };

export function stampOf(summary: Summary, serial: string): Stamp {
  const version = versionOf(summary);
  if (version.writer !== 0) return { kind: 'sealed', ...version };

  const metadata = summary.metadata ?? Metadata.create();
  const counter = syncVersion(metadata);
  const timestamp = Math.max(0, syncTimestamp(metadata));
  const isCopy = metadata.labels.has(SYNC_SOURCE);
  const timedByCounter = isUnixSeconds(counter) && (timestamp === 0 || isCopy);
  const source = summary.plain ? undefined : summary.ancestors[0];
  return {
    kind: 'plain',
    counter,
    time: timedByCounter ? counter * 1000 : timestamp,
    timeIsBound: isCopy && !timedByCounter,
    content: summary.deleted ? NO_CONTENT : Math.max(NO_CONTENT + 1, digestPrefix(summary)),
    origin: source?.writer ?? originOf(serial),
    copiedAt: source?.clock ?? 0,
  };
}

export const timeOf = (stamp: Stamp): number => (stamp.kind === 'sealed' ? stamp.clock : stamp.time);

/** Whether the timestamps prove that `a` was written after `b`. */
export const isCertainlyLater = (a: PlainStamp, b: PlainStamp): boolean =>
  !a.timeIsBound && b.time > 0 && a.time > b.time;

/** Whether `a` is a later state of the very objects that `b` was copied from. */
export const isLaterFromSameOrigin = (a: PlainStamp, b: PlainStamp): boolean =>
  a.origin === b.origin && b.copiedAt > 0 && (a.copiedAt === 0 || a.copiedAt > b.copiedAt);

/** Whether `a` is newer than `b`. Two plain stamps may have no order either way. */
export function isNewer(a: Stamp, b: Stamp): boolean {
  if (a.kind === 'sealed') {
    if (b.kind === 'plain') return a.clock >= b.time;
    return a.clock > b.clock || (a.clock === b.clock && a.writer > b.writer);
  }
  if (b.kind === 'sealed') return a.time > b.clock;

  if (isCertainlyLater(a, b) || isCertainlyLater(b, a)) return a.time > b.time;
  if (a.origin === b.origin) return isLaterFromSameOrigin(a, b);
  // A tombstone's counter is always 0, and what has no timestamp cannot show that it came after.
  if (a.content === NO_CONTENT && b.time === 0) return b.content !== NO_CONTENT;
  if (b.content === NO_CONTENT && a.time === 0) return false;
  // The predecessor's mirror gives version 1 to a copy of hand-written objects, which is no newer.
  const count = (stamp: PlainStamp) => (stamp.timeIsBound && stamp.counter === 1 ? 0 : stamp.counter);
  return a.counter !== b.counter && (count(a) > count(b) || b.content === NO_CONTENT);
}
