/** A secret's values as JSON carries them: base64 by key. */
export type EncodedValues = Record<string, string>;

export function encodeValues(values: Iterable<readonly [string, Uint8Array]>): EncodedValues {
  return Object.fromEntries(Array.from(values, ([key, bytes]) => [key, toBase64(bytes)]));
}

export function decodeValues(values: EncodedValues): Map<string, Uint8Array<ArrayBuffer>> {
  return new Map(Object.entries(values).map(([key, text]) => [key, fromBase64(text)]));
}

// Node 24 has no `Uint8Array.toBase64`, and a browser no `Buffer`.
const BYTES_PER_CALL = 8192;

function toBase64(bytes: Uint8Array): string {
  let text = '';
  for (let start = 0; start < bytes.length; start += BYTES_PER_CALL) {
    text += Reflect.apply(String.fromCharCode, undefined, bytes.subarray(start, start + BYTES_PER_CALL));
  }
  return btoa(text);
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}
