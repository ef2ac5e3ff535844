import { isDeepStrictEqual } from 'node:util';
import type { Chunks } from '@hsm/protocol/page';
import type { Entry, Metadata, Version } from '@hsm/protocol/secret';

export interface Content {
  readonly data: Map<string, Buffer>;
  readonly metadata: Metadata;
  /** Where the token already keeps this content, if not in the page. */
  readonly chunks?: Chunks;
}

/** One version of a secret, or its tombstone: an `Entry` with nothing left unset. */
export interface Revision extends Content {
  readonly version: Version;
  readonly ancestors: Version[];
  readonly deleted: boolean;
}

export function compareVersions(a: Version, b: Version): number {
  return a.clock - b.clock || a.writer - b.writer;
}

export function sameContent(a: Content, b: Content): boolean {
  return isDeepStrictEqual(a.data, b.data) && isDeepStrictEqual(a.metadata, b.metadata);
}

export function toEntry(path: string, { version, ancestors, deleted, data, metadata }: Revision): Entry {
  return { path, version, ancestors, deleted, data, metadata };
}
