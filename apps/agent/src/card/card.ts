/** Names an object until the next `reconnect`. */
export type Handle = string;

export type CardKind = 'pico' | 'smartcard-hsm' | 'yubihsm' | 'softhsm' | 'generic';

export interface CardProfile {
  readonly kind: CardKind;
  /** The module answers from a cache and hides write errors (OpenSC), so only a reconnect shows the card. */
  readonly caches: boolean;
  /** It can make a P-256 key and derive with it. */
  readonly ecdh: boolean;
  /** As the token reports it; unset when it does not. */
  readonly totalBytes?: number;
}

export interface LabelledObject {
  readonly handle: Handle;
  readonly label: string;
}

export interface DataObject extends LabelledObject {
  readonly application: string;
  /** Unset when the card answered but could not read this object. */
  readonly value: Buffer | undefined;
}

export interface NewDataObject {
  readonly label: string;
  readonly application: string;
  readonly value: Buffer;
}

export interface CardKey {
  readonly handle: Handle;
  readonly id: Buffer;
}

/** A failed PKCS#11 call. `code` is its `CKR_` name, or `MODULE_HUNG` or `MODULE_CRASHED`. */
export class CardError extends Error {
  override readonly name = 'CardError';
  readonly code: string;

  constructor(call: string, code: string) {
    super(`${call} failed: ${code}`);
    this.code = code;
  }
}

/** One logged-in token. Calls run one at a time, and throw `CardError`. */
export interface Card {
  readonly profile: CardProfile;
  /** Throws unless the token itself answers and we are still logged in. */
  probe(): Promise<void>;
  /** Every data object. An absent token throws; it never gives an empty list. */
  findData(): Promise<Handle[]>;
  /** Objects of every class, which share the token's object limit. */
  countObjects(): Promise<number>;
  /** An object that another process has destroyed meanwhile is left out. */
  readData(handles: readonly Handle[]): Promise<DataObject[]>;
  /** As `readData`, reading no value. */
  readLabels(handles: readonly Handle[]): Promise<LabelledObject[]>;
  createData(object: NewDataObject): Promise<Handle>;
  destroy(handle: Handle): Promise<void>;
  rename(handle: Handle, label: string): Promise<void>;
  /** The P-256 private keys with this label. */
  findKeys(label: string): Promise<CardKey[]>;
  /** Makes a non-extractable P-256 key pair. */
  generateKey(label: string, id: Buffer): Promise<void>;
  /** ECDH with the null KDF. */
  derive(key: Handle, peerPoint: Buffer): Promise<Buffer>;
  /** Finalises the module, finds the same token and logs in again. Every handle becomes invalid. */
  reconnect(): Promise<void>;
}
