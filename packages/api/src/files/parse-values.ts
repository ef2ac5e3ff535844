import type { Remark } from './entries.ts';
import { parseEnv } from './parse-env.ts';
import { parseJson } from './parse-json.ts';
import { parseYaml } from './parse-yaml.ts';

const PARSERS = { env: parseEnv, json: parseJson, yaml: parseYaml };

export type FileFormat = keyof typeof PARSERS;

/** The format that a file's name announces, if any. Content is never used to guess. */
export function formatOf(fileName: string): FileFormat | undefined {
  if (/\.json$/i.test(fileName)) return 'json';
  if (/\.ya?ml$/i.test(fileName)) return 'yaml';
  if (/\.env$|(?:^|[\\/])\.env\.[^\\/]+$/i.test(fileName)) return 'env';
  return undefined;
}

/** The keys of a file, each with its value in UTF-8. Throws `FileError`. */
export function parseValues(
  format: FileFormat,
  content: Uint8Array | string,
  remark: Remark,
): Map<string, Uint8Array> {
  const encoder = new TextEncoder();
  return new Map([...PARSERS[format](content, remark)].map(([key, value]) => [key, encoder.encode(value)]));
}
