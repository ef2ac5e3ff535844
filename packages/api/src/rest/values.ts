/** A secret's values as JSON carries them: base64 by key. */
export type EncodedValues = Record<string, string>;

export function encodeValues(values: Iterable<readonly [string, Uint8Array]>): EncodedValues {
  return Object.fromEntries(Array.from(values, ([key, bytes]) => [key, toBase64(bytes)]));
}

export function decodeValues(values: EncodedValues): Map<string, Uint8Array<ArrayBuffer>> {
  return new Map(Object.entries(values).map(([key, text]) => [key, fromBase64(text)]));
}

function toBase64(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
