import { createHmac } from 'node:crypto';
import { digestData } from '@hsm/protocol/digest';

/**
 * Checksums that are safe to show in one resource's status. Each resource has a key of its own, or whoever
 * can sync a value of their choice could test it against another namespace's checksum.
 */
export class Checksums {
  readonly #key: Buffer;
  readonly #prefix: string;

  constructor(checksumKey: Buffer, uid: string) {
    const derived = createHmac('sha512', checksumKey).update(`resource ${uid}`).digest();
    this.#key = derived.subarray(0, 32);
    this.#prefix = `hmac-${derived.toString('hex', 32, 34)}:`;
  }

  ofData(digests: ReadonlyMap<string, string>): string {
    const data = new Map(digests.entries().map(([key, digest]) => [key, Buffer.from(digest)]));
    return this.#prefix + digestData(this.#key, data).toString('hex', 0, 16);
  }

  of(facts: unknown): string {
    return this.ofData(new Map([['', JSON.stringify(facts)]]));
  }

  /** Keeps a checksum only if this key made it. The predecessor's are not keyed, and must not stay in status. */
  own(checksum: string | undefined): string | undefined {
    return checksum?.startsWith(this.#prefix) ? checksum : undefined;
  }
}
