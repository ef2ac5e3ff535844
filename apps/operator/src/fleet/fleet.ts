import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import type { TokenStatus } from '@hsm/protocol/agent';
import type { Entry, Mutation, MutationResult, Summary } from '@hsm/protocol/secret';
import type { Problem } from './problem.ts';

/** A token that a device has or had. The object lasts while the token is known, across unplugs. */
export interface Token {
  readonly serial: string;
  readonly node: string;
  readonly trust: 'approved' | 'waiting' | 'forgotten';
  /** Its key's fingerprint, once it has one. It tells a token from a wiped one with the same serial. */
  readonly fingerprint: string | undefined;
  /** When it was approved after being forgotten (epoch ms). Older paths that only it holds are not mirrored. */
  readonly returnedAt: number | undefined;
  /** Approved, logged in, indexed, and its agent is answering. */
  readonly available: boolean;
  /** Why it is not available, and what to do; unset while it is. */
  readonly problem: Problem | undefined;
  /** When it stopped being available, in epoch milliseconds. */
  readonly unavailableSince: number | undefined;
  /** The agent's latest word; unset while unplugged or unreachable. */
  readonly status: TokenStatus | undefined;
  /** The last index seen, kept while the token is away. Unset if this process has seen none. */
  readonly index: ReadonlyMap<string, Summary> | undefined;
  read(paths: readonly string[], options?: { previous?: boolean }): Promise<Entry[]>;
  /** `index` reflects the write when this resolves. */
  write(mutations: readonly Mutation[]): Promise<MutationResult[]>;
  reindex(): Promise<void>;
  acceptDamage(): Promise<void>;
  clearReturned(): Promise<void>;
}

/** An HSMDevice that this operator honours. */
export interface Device {
  /** `namespace/name`. */
  readonly key: string;
  readonly resource: HSMDevice;
  /** Set for good once each of its agents has reported or been given up on, and no login is under way. */
  readonly settled: boolean;
  /** In a stable order: `primaryNode` first, then by serial. */
  readonly tokens: readonly Token[];
  /** How long an absent token is waited for before the pool counts it as missing. */
  readonly gracePeriodMs: number;
  /** Why no token is available, and what to do; unset while one is. */
  readonly problem: Problem | undefined;
}

export interface FleetChange {
  readonly device: string;
  /** Unset when tokens or settings changed, which may affect any path. Empty when only status did. */
  readonly paths?: readonly string[];
}

/** Every device and token, as the agents report them. It runs on each replica; only the leader spends PINs. */
export interface Fleet {
  /** Ordered by key. */
  devices(): readonly Device[];
  device(key: string): Device | undefined;
  onChange(listener: (change: FleetChange) => void): void;
  /** Asks for a rescan at least this often; `undefined` withdraws the requester's wish. */
  wantRescan(requester: string, seconds: number | undefined): void;
}

export interface PinChange {
  readonly serial: string;
  readonly outcome: 'changed' | 'pending' | 'failed';
  readonly message?: string;
}

/** A request that was understood and declined. Its message is safe to show. */
export class AdminRefusal extends Error {
  override readonly name = 'AdminRefusal';
}

/** What an administrator does to tokens. Any replica may call it. Each throws `AdminRefusal`. */
export interface TokenAdmin {
  approve(device: string, serial: string): Promise<void>;
  forget(device: string, serial: string): Promise<void>;
  /** Agrees to one more attempt with the current PIN, even if it is the token's last. */
  allowPinTry(device: string, serial: string): Promise<void>;
  rotatePin(device: string, pins: { oldPin: string; newPin: string; dryRun?: boolean }): Promise<PinChange[]>;
  /** Resolves with the Secret in which the SO PIN was saved. */
  provision(device: string, serial: string): Promise<{ soPinSecret: string }>;
  /** Uses the saved SO PIN unless one is given. */
  unblock(device: string, serial: string, soPin?: string): Promise<void>;
}
