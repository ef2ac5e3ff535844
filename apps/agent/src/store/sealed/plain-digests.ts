import { createHash } from 'node:crypto';
import type { DataObject } from '../../card/card.ts';

const HALF_BYTES = 8;
const DIGEST_BYTES = 2 * HALF_BYTES;

function half(input: string | Buffer | undefined): string {
  const hash = input === undefined ? Buffer.alloc(HALF_BYTES) : createHash('sha256').update(input).digest();
  return hash.toString('hex', 0, HALF_BYTES);
}

/** How an entry names the plain objects that it replaces. It is only ever stored encrypted. */
export function plainDigests(objects: readonly DataObject[]): Buffer {
  return Buffer.from(objects.map(({ label, value }) => half(label) + half(value)).join(''), 'hex');
}

/** The objects that each path's digests name. */
export function findReplaced(
  digestsByPath: ReadonlyMap<string, Buffer>,
  objects: readonly DataObject[],
): Map<string, DataObject[]> {
  const found = new Map<string, DataObject[]>();
  if (digestsByPath.size === 0) return found;
  const owners = new Map<string, string>();
  for (const [path, digests] of digestsByPath) {
    for (let at = 0; at < digests.length; at += DIGEST_BYTES) {
      owners.set(digests.toString('hex', at, at + DIGEST_BYTES), path);
      // A destroy that was cut leaves an object with its label and no value.
      owners.set(digests.toString('hex', at, at + HALF_BYTES), path);
    }
  }
  for (const object of objects) {
    const path = owners.get(half(object.label) + (object.value ? half(object.value) : ''));
    if (path !== undefined) found.set(path, [...(found.get(path) ?? []), object]);
  }
  return found;
}
