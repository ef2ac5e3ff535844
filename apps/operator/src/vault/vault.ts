import type { Metadata, Put } from '@hsm/protocol/secret';
import type { FleetChange } from '../fleet/fleet.ts';
import type { VersionTag } from './version-tag.ts';

export interface SecretInfo {
  readonly path: string;
  readonly version: VersionTag;
  readonly previousVersion: VersionTag | undefined;
  readonly keys: readonly string[];
  readonly metadata: Metadata;
  /** Keyed digest of the data, in hex. It changes even when plain objects change under one version. */
  readonly digest: string;
  /** The token that serves it. */
  readonly token: string;
  /** Tokens were changed apart, and the loser is kept. */
  readonly conflict: boolean;
}

export interface StoredSecret extends SecretInfo {
  readonly data: ReadonlyMap<string, Buffer>;
}

export type Lookup<Found> =
  | { readonly kind: 'found'; readonly secret: Found }
  /** The newest word is a tombstone. */
  | { readonly kind: 'deleted'; readonly version: VersionTag; readonly metadata: Metadata }
  /** Healthy tokens answered and none holds it. `complete` when every approved token did. */
  | {
      readonly kind: 'absent';
      readonly tokens: readonly string[];
      readonly complete: boolean;
      /** Set while nobody may be told that it does not exist, since a token that is away may have it. */
      readonly doubt?: string;
    }
  /** Only an older copy than one known to exist is in reach. */
  | { readonly kind: 'stale'; readonly message: string }
  /** It is there but cannot be served, or damage may hide it. */
  | { readonly kind: 'unreadable'; readonly message: string }
  | { readonly kind: 'unavailable'; readonly message: string };

/** What one approved token holds for a path. */
export interface Copy {
  readonly token: string;
  readonly node: string;
  readonly online: boolean;
  readonly state: 'current' | 'behind' | 'missing' | 'conflicting' | 'unknown';
  readonly version: VersionTag | undefined;
  readonly deleted: boolean;
  readonly digest: string | undefined;
}

export interface Change {
  readonly path: string;
  /** Apply only if the path has this version, or holds no live secret. */
  readonly expect?: { readonly version: VersionTag } | 'absent';
  /** The writer may not read the path, so this makes a new version even if it changes nothing. */
  readonly blind?: boolean;
  readonly action:
    | ({ readonly kind: 'put' } & Put)
    | { readonly kind: 'delete' }
    | { readonly kind: 'rollback' };
}

export type WriteRefusal =
  | 'Invalid'
  | 'TooLarge'
  | 'VersionConflict'
  | 'NotFound'
  | 'NoRoom'
  | 'ReadOnly'
  | 'Stale'
  | 'Unreadable'
  | 'Unavailable';

export type WriteResult =
  | {
      readonly kind: 'written';
      /** Unset after deleting a path that never existed. */
      readonly version: VersionTag | undefined;
      readonly changed: boolean;
      readonly keys: readonly string[];
      /** The tokens that hold it now. */
      readonly tokens: readonly string[];
      /** The tokens that should hold it and do not yet. */
      readonly missed: readonly { readonly token: string; readonly message: string }[];
    }
  | { readonly kind: 'refused'; readonly reason: WriteRefusal; readonly message: string };

export interface MirrorReport {
  readonly policy: 'None' | 'ReadOnly' | 'Active';
  /** The token that writes go through now. */
  readonly primary: string | undefined;
  readonly differences: readonly { readonly path: string; readonly copies: readonly Copy[] }[];
  readonly errors: readonly string[];
  /** When something was last copied. */
  readonly lastSyncTime: string | undefined;
}

/** The secrets of every device, each device's tokens seen as one store. `device` is `namespace/name`. */
export interface Vault {
  /** Answers from the index, with no call to an agent. */
  locate(device: string, path: string): Lookup<SecretInfo>;
  /** Reads are batched, and many readers of one version share one read. */
  read(device: string, path: string): Promise<Lookup<StoredSecret>>;
  /** One token's copy, even if it is stale, a conflict's loser or held back: for a person who must choose. */
  readCopy(device: string, path: string, token: string): Promise<Lookup<StoredSecret>>;
  readPrevious(device: string, path: string): Promise<Lookup<StoredSecret>>;
  /** Every path that any token is known to have an entry for, sorted; `locate` says what each is. */
  paths(device: string): readonly string[];
  copies(device: string, path: string): readonly Copy[];
  /** One result for each change, in order. */
  write(device: string, changes: readonly Change[]): Promise<WriteResult[]>;
  mirrorReport(device: string): MirrorReport;
  /** Compares the tokens and copies what differs, now. `reindex` first reads every token afresh. */
  mirrorNow(device: string, options?: { reindex?: boolean }): Promise<MirrorReport>;
  /** Makes one token's copy the newest version: settles a conflict, or accepts a stale copy. */
  keepCopy(device: string, path: string, token: string): Promise<WriteResult>;
  /** `paths` is empty when only `mirrorReport` changed. */
  onChange(listener: (change: FleetChange) => void): void;
  /** Mirrors in the background until the signal aborts. For the leader only. */
  lead(signal: AbortSignal): Promise<void>;
}
