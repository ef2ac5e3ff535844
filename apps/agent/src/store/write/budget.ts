import type { CardProfile } from '../../card/card.ts';
import { CIPHER_OVERHEAD, MAX_OBJECT_BYTES } from '../sealed/page-key.ts';

export interface Usage {
  readonly objects: number;
  readonly bytes: number;
}

/** What we allow ourselves of a token. `Infinity` where it has no known limit. */
export interface Budget extends Usage {
  /** The bytes that an object takes beyond its value: its descriptor, or rounding to the card's blocks. */
  readonly objectOverhead: number;
  readonly takesLargeObjects?: boolean;
}

export const NOTHING: Usage = { objects: 0, bytes: 0 };

/** OpenSC shows about this many objects of any class, and silently hides the rest. */
export const OPENSC_VISIBLE_OBJECTS = 125;
const OPENSC_OBJECTS = 120;
/** A guess for keys and certificates, whose size PKCS#11 does not give. */
export const OTHER_OBJECT_BYTES = 1000;

export function budgetFor({ kind, caches, totalBytes }: CardProfile): Budget {
  switch (kind) {
    case 'pico':
      return { objects: OPENSC_OBJECTS, bytes: Infinity, objectOverhead: 0 };
    case 'smartcard-hsm':
      // Of 76 KB, some holds the card's own files.
      return { objects: OPENSC_OBJECTS, bytes: 72_000, objectOverhead: 160 };
    case 'yubihsm':
      return { objects: 250, bytes: 120_000, objectOverhead: 126 };
    case 'softhsm':
      return { objects: Infinity, bytes: Infinity, objectOverhead: 0, takesLargeObjects: true };
    case 'generic':
      return {
        objects: caches ? OPENSC_OBJECTS : Infinity,
        bytes: totalBytes ?? Infinity,
        objectOverhead: 160,
      };
  }
}

/** More than a card could hold. Anything smaller is laid out the same on every token. */
const BEYOND_ANY_CARD_BYTES = 256 * 1024;
/** SoftHSM takes longer over each object the more it has, so 1 MiB in small chunks takes seconds. */
const LARGE_CHUNK_BYTES = 64 * 1024;

export function splitChunks({ takesLargeObjects }: Budget, bytes: Buffer): Buffer[] {
  const large = takesLargeObjects && bytes.length > BEYOND_ANY_CARD_BYTES;
  const size = large ? LARGE_CHUNK_BYTES : MAX_OBJECT_BYTES - CIPHER_OVERHEAD;
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
    bytes.subarray(index * size, (index + 1) * size),
  );
}

export function isLimited(budget: Budget): boolean {
  return budget.objects < Infinity || budget.bytes < Infinity;
}

/** The cost of objects with values of these sizes. */
export function costOf(budget: Budget, sizes: readonly number[]): Usage {
  return { objects: sizes.length, bytes: sizes.reduce((sum, size) => sum + size + budget.objectOverhead, 0) };
}

export function plus(...usages: readonly Usage[]): Usage {
  return usages.reduce((a, b) => ({ objects: a.objects + b.objects, bytes: a.bytes + b.bytes }), NOTHING);
}

export function minus(a: Usage, b: Usage): Usage {
  return { objects: a.objects - b.objects, bytes: a.bytes - b.bytes };
}

export function fits(usage: Usage, limit: Usage): boolean {
  return usage.objects <= limit.objects && usage.bytes <= limit.bytes;
}

/** What a token accepts as one plain object. */
export function plainLimits({ kind, caches }: CardProfile) {
  if (kind === 'yubihsm') return { labelBytes: 40, minValueBytes: 1, maxValueBytes: 1900 };
  if (caches) return { labelBytes: 254, minValueBytes: 1, maxValueBytes: 4032 };
  return { labelBytes: Infinity, minValueBytes: 0, maxValueBytes: Infinity };
}
