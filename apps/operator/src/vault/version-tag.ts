import { isCertainlyLater, isNewer, type Stamp, timeOf } from '../mirroring/stamp.ts';

/**
 * A version as text, for status and the REST API. Tags are stored, so later releases must read them.
 * Sealed: `CLOCK-WRITER`. Plain: `plain-COUNTER-TIME[c]-CONTENT-ORIGIN[-COPIED]`.
 */
export type VersionTag = string;

const SEALED = /^(\d{1,16})-([0-9a-f]{8})$/;
const PLAIN = /^plain-(\d+)-(\d{1,16})(c?)-([0-9a-f]{8})-([0-9a-f]{8})(?:-(\d+))?$/;

const hex = (id: number) => id.toString(16).padStart(8, '0');

export function formatTag(stamp: Stamp): VersionTag {
  if (stamp.kind === 'sealed') return `${stamp.clock}-${hex(stamp.writer)}`;
  const time = `${stamp.time}${stamp.timeIsBound ? 'c' : ''}`;
  const copied = stamp.copiedAt > 0 ? `-${stamp.copiedAt}` : '';
  return `plain-${stamp.counter}-${time}-${hex(stamp.content)}-${hex(stamp.origin)}${copied}`;
}

export function parseTag(tag: VersionTag): Stamp | undefined {
  const [, clock, writer] = SEALED.exec(tag) ?? [];
  if (writer) return { kind: 'sealed', clock: Number(clock), writer: Number(`0x${writer}`) };
  const [, counter, time, bound, content, origin, copiedAt = 0] = PLAIN.exec(tag) ?? [];
  if (!origin) return undefined;
  return {
    kind: 'plain',
    counter: Number(counter),
    time: Number(time),
    timeIsBound: bound === 'c',
    content: Number(`0x${content}`),
    origin: Number(`0x${origin}`),
    copiedAt: Number(copiedAt),
  };
}

/**
 * Whether replacing `applied` with `offered` could take a secret backwards. Plain objects are
 * followed however they change on one token, but another token's must prove that they are newer.
 */
export function isOlder(offered: VersionTag, applied: VersionTag): boolean {
  const [next, last] = [parseTag(offered), parseTag(applied)];
  if (!next || !last) return false;
  if (next.kind === 'sealed' || last.kind === 'sealed') return isNewer(last, next);
  if (next.content === last.content) return false;
  if (next.origin === last.origin && next.copiedAt === 0) return isCertainlyLater(last, next);
  return !isNewer(next, last);
}

/** When the version was written, in RFC 3339. Hand-written objects do not say. */
export function versionTime(tag: VersionTag): string | undefined {
  const stamp = parseTag(tag);
  const time = stamp && timeOf(stamp);
  return time ? (new Date(time).toJSON() ?? undefined) : undefined;
}
