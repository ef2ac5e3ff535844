import { encodeValues } from '@hsm/api/rest/values';
import { shellWord } from '@hsm/api/shell-word';
import { Failure } from './failure.ts';
import type { OutputOptions } from './options.ts';
import { exactText, printable } from './printable.ts';
import { isStructured, show } from './show.ts';

/** Prints one value: with a newline, exactly (`raw`), or as a one-key document. */
export function printValue(
  key: string,
  value: Uint8Array,
  { raw, output }: OutputOptions & { raw?: boolean },
): void {
  const text = exactText(value);
  const saveIt = `Save it with --key ${shellWord(key)} --raw > FILE.`;
  if (isStructured(output)) {
    if (text === undefined) throw new Failure('usage', `That value is not text. ${saveIt}`);
    return show(output, { [key]: text }, () => {});
  }
  const lines = text?.replaceAll('\r\n', '\n');
  if (process.stdout.isTTY && (lines === undefined || printable(lines) !== lines)) {
    throw new Failure('usage', `That value holds bytes that a terminal would act on. ${saveIt}`);
  }
  process.stdout.write(raw ? value : Buffer.concat([value, Buffer.from('\n')]));
}

/** Values for a JSON or YAML document: text under `data`, and the rest, in base64, under `binaryData`. */
export function valuesDocument(values: ReadonlyMap<string, Uint8Array>) {
  const texts = new Map<string, string>();
  const binary = new Map<string, Uint8Array>();
  for (const [key, value] of values) {
    const text = exactText(value);
    if (text === undefined) binary.set(key, value);
    else texts.set(key, text);
  }
  return { data: Object.fromEntries(texts), binaryData: binary.size > 0 ? encodeValues(binary) : undefined };
}
