import type { Metadata, Version } from '@hsm/protocol/secret';

export interface Content {
  readonly data: Map<string, Buffer>;
  readonly metadata: Metadata;
}

/** One version of a secret, or its tombstone: an `Entry` with nothing left unset. */
export interface Revision extends Content {
  readonly version: Version;
  readonly ancestors: Version[];
  readonly deleted: boolean;
}
