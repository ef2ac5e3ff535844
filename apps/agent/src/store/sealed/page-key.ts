import { createCipheriv, createDecipheriv, createSecretKey, hkdfSync, randomBytes } from 'node:crypto';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
export const CIPHER_OVERHEAD = NONCE_BYTES + TAG_BYTES;

/** Larger objects have been reported to corrupt a Pico. */
export const MAX_OBJECT_BYTES = 1900;

/** Everything that follows from the token's ECDH secret. */
export class PageKey {
  readonly fingerprint: string;
  /** Marks the labels of this key's pages, which tells a missing key from damage. */
  readonly tag: string;
  /** The writer id of versions made on this token. Never 0, which stands for plain objects. */
  readonly writer: number;
  readonly #key;

  constructor(sharedSecret: Buffer) {
    const expand = (purpose: string, length: number) =>
      Buffer.from(hkdfSync('sha256', sharedSecret, '', `hsm-secrets-operator 1 ${purpose}`, length));
    const fingerprint = expand('fingerprint', 16);
    this.fingerprint = fingerprint.toString('hex');
    this.tag = this.fingerprint.slice(0, 4);
    this.writer = fingerprint.readUInt32BE() || 1;
    this.#key = createSecretKey(expand('page key', 32));
  }

  seal(label: string, plaintext: Uint8Array): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce).setAAD(Buffer.from(label));
    return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  }

  /** Undefined unless `value` was sealed with this key under this label. */
  open(label: string, value: Buffer): Buffer | undefined {
    if (value.length < CIPHER_OVERHEAD) return undefined;
    const decipher = createDecipheriv('aes-256-gcm', this.#key, value.subarray(0, NONCE_BYTES))
      .setAAD(Buffer.from(label))
      .setAuthTag(value.subarray(-TAG_BYTES));
    try {
      return Buffer.concat([decipher.update(value.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    } catch {
      return undefined;
    }
  }
}
