export const DEFAULT_GENERATED_LENGTH = 32;
export const MAX_GENERATED_LENGTH = 4096;

/** Needs no escaping in a URL, a shell or a connection string. */
export const ALPHANUMERIC = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789';

/** A random value in which every distinct character of `alphabet` is equally likely. */
export function generateValue(length = DEFAULT_GENERATED_LENGTH, alphabet = ALPHANUMERIC): string {
  const characters = [...new Set(alphabet)];
  if (!Number.isInteger(length) || length < 1 || length > MAX_GENERATED_LENGTH) {
    throw new RangeError(`The length must be a whole number from 1 to ${MAX_GENERATED_LENGTH}`);
  }
  if (characters.length < 2) throw new RangeError('The alphabet needs at least two different characters');
  // Draws past the last whole multiple of the alphabet's size would favour its first characters.
  const limit = 2 ** 32 - (2 ** 32 % characters.length);
  const draws: number[] = [];
  while (draws.length < length) {
    draws.push(...crypto.getRandomValues(new Uint32Array(length - draws.length)).filter((n) => n < limit));
  }
  return draws.map((draw) => characters[draw % characters.length]).join('');
}
