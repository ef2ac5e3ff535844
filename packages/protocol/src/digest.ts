import { createHmac } from 'node:crypto';

/** A keyed digest of a secret's keys and values. Lengths are included, so `{ab: c}` and `{a: bc}` differ. */
export function digestData(key: Uint8Array, data: ReadonlyMap<string, Uint8Array>): Buffer {
  const hmac = createHmac('sha256', key);
  for (const [name, value] of [...data].toSorted(([a], [b]) => (a < b ? -1 : 1))) {
    hmac.update(`${Buffer.byteLength(name)}:${value.length}:${name}`).update(value);
  }
  return hmac.digest();
}
