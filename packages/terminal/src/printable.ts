/** Control characters, which can drive a terminal, and direction overrides, which can disguise text. */
const UNSAFE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

function escape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** The escapes are JSON's, so a JSON document means the same afterwards. */
export function printable(text: string): string {
  return text.replaceAll(UNSAFE, escape);
}

/** For a place where stored text must not be able to forge a row or a column. */
export function printableLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t');
}

/** The text that these bytes spell, with nothing dropped or replaced, or `undefined` for binary data. */
export function exactText(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
