import { basename, extname } from 'node:path';
import { FileError } from '@hsm/api/files/entries';
import { generateValue } from '@hsm/api/files/generate-value';
import { type FileFormat, formatOf, parseValues } from '@hsm/api/files/parse-values';
import { MAX_REQUEST_BYTES, MAX_SECRET_BYTES } from '@hsm/api/limits';
import { kubernetesKeyProblem } from '@hsm/api/names';
import type { Command } from 'commander';
import { Failure } from './failure.ts';
import { repeatable } from './options.ts';
import { note } from './output.ts';
import { exactText } from './printable.ts';
import { ask, askHidden, hasTerminal } from './prompts.ts';
import { readInput, sourceName, STDIN } from './read-input.ts';

export interface ValueSources {
  readonly fromLiteral?: readonly string[];
  readonly fromFile?: readonly string[];
  readonly fromEnvFile?: readonly string[];
  readonly fromJsonFile?: readonly string[];
  readonly fromYamlFile?: readonly string[];
  readonly generate?: readonly string[];
  readonly interactive?: boolean;
  readonly trimNewline?: boolean;
}

type Pair = readonly [key: string, value: Uint8Array];

const USE_A_FILE = 'Use --from-file KEY=FILE.';

export function addValueOptions(command: Command): Command {
  return command
    .optionsGroup('Values (repeat and mix as needed; the file "-" is standard input):')
    .option('--from-literal <key=value>', 'a value; other users and your shell history see it', repeatable)
    .option(
      '--from-file <[key=]file>',
      "a file's exact bytes; without key=, the keys in a .env, .json or .yaml file",
      repeatable,
    )
    .option('--from-env-file <file>', 'KEY=VALUE lines', repeatable)
    .option('--from-json-file <file>', 'a flat JSON object', repeatable)
    .option('--from-yaml-file <file>', 'a flat YAML mapping', repeatable)
    .option('--generate <key[=length]>', 'random letters and digits, 32 unless you say', repeatable)
    .option('--interactive', 'ask for keys and hidden values')
    .option('--trim-newline', 'drop one final newline from each --from-file value')
    .optionsGroup('Options:');
}

/** Gathers a secret's values from every source on the command line. */
export async function collectValues(sources: ValueSources): Promise<Map<string, Uint8Array>> {
  const values = new Map<string, Uint8Array>();
  let size = 0;
  for await (const [key, value] of pairsFrom(sources)) {
    if (values.has(key)) throw new Failure('usage', `The key ${key} is given twice. Remove one.`);
    values.set(key, value);
    size += value.length;
    if (size > MAX_SECRET_BYTES) throw new Failure('usage', 'A secret holds at most 1 MiB of values.');
  }
  return values;
}

async function* pairsFrom(sources: ValueSources): AsyncGenerator<Pair> {
  for (const spec of sources.fromLiteral ?? []) yield literal(spec);
  for (const spec of sources.generate ?? []) yield generated(spec);
  for (const spec of sources.fromFile ?? []) yield* await fromFile(spec, sources);
  for (const file of sources.fromEnvFile ?? []) yield* await parsedFile('env', file);
  for (const file of sources.fromJsonFile ?? []) yield* await parsedFile('json', file);
  for (const file of sources.fromYamlFile ?? []) yield* await parsedFile('yaml', file);
  if (sources.interactive) yield* typed();
}

/** Splits `name=rest` at the first `=`. */
export function splitPair(spec: string): [name: string, rest: string | undefined] {
  const at = spec.indexOf('=');
  return at < 0 ? [spec, undefined] : [spec.slice(0, at), spec.slice(at + 1)];
}

export function checkedKey(key: string, source: string): string {
  const problem = kubernetesKeyProblem(key);
  if (problem) throw new Failure('usage', `${source}: ${problem}.`);
  return key;
}

function literal(spec: string): Pair {
  const [key, value] = splitPair(spec);
  if (value === undefined) throw new Failure('usage', '--from-literal takes KEY=VALUE.');
  // Node has already put this character in place of any bytes that were not UTF-8.
  if (value.includes('\uFFFD')) throw new Failure('usage', `--from-literal takes UTF-8 text. ${USE_A_FILE}`);
  return [checkedKey(key, '--from-literal'), Buffer.from(value)];
}

function generated(spec: string): Pair {
  const [key, length] = splitPair(spec);
  try {
    const value = generateValue(length === undefined ? undefined : Number(length));
    return [checkedKey(key, '--generate'), Buffer.from(value)];
  } catch (error) {
    throw error instanceof RangeError ? new Failure('usage', `--generate: ${error.message}.`) : error;
  }
}

async function fromFile(spec: string, sources: ValueSources): Promise<Iterable<Pair>> {
  const [name, file] = splitPair(spec);
  if (file !== undefined) return [await wholeFile(checkedKey(name, '--from-file'), file, sources)];
  if (name === STDIN) throw new Failure('usage', 'Name the key: --from-file KEY=-');
  const format = formatOf(name);
  if (format) return parsedFile(format, name, '\nTo store it whole, as one value, use --from-file KEY=FILE.');
  const key = checkedKey(basename(name, extname(name)), '--from-file');
  const pair = await wholeFile(key, name, sources);
  note(`All of ${name} goes under the key "${key}". To choose the key, use --from-file KEY=FILE.`);
  return [pair];
}

async function wholeFile(key: string, file: string, { trimNewline }: ValueSources): Promise<Pair> {
  if (file === STDIN && hasTerminal()) return typedValue(key);
  // Named by key, since a value is easily given here in place of a file name.
  const name = file === STDIN ? sourceName(file) : `the file for the key ${key}`;
  const bytes = await readInput(file, MAX_SECRET_BYTES, name);
  if (file === STDIN && bytes.length === 0) {
    // Most likely the command before the pipe failed, and a good value would be blanked.
    throw new Failure('usage', `Standard input is empty. For an empty value, use --from-literal ${key}=`);
  }
  const newline = /\r?\n$/.exec(bytes.subarray(-2).toString('latin1'))?.[0];
  if (newline && trimNewline) return [key, bytes.subarray(0, -newline.length)];
  // Binary files and files of several lines, such as PEM, are expected to end as they do.
  const isOneLine = bytes.indexOf('\n') === bytes.length - 1 && exactText(bytes) !== undefined;
  if (newline && (isOneLine || file === STDIN)) {
    note(`The value of ${key} ends with a newline, which is kept. Add --trim-newline to drop it.`);
  }
  return [key, bytes];
}

async function parsedFile(format: FileFormat, file: string, hint = ''): Promise<Iterable<Pair>> {
  try {
    return parseValues(format, await readInput(file, MAX_REQUEST_BYTES), note);
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    throw new Failure('usage', `Cannot read ${sourceName(file)}: ${error.message}.${hint}`);
  }
}

async function* typed(): AsyncGenerator<Pair> {
  if (!hasTerminal()) throw new Failure('usage', `--interactive needs a terminal. ${USE_A_FILE}`);
  for (;;) {
    const key = (await ask('Key (empty to finish): ', USE_A_FILE)).trim();
    if (key === '') return;
    const problem = kubernetesKeyProblem(key);
    if (problem) note(`Try again: ${problem}.`);
    else yield await typedValue(key);
  }
}

async function typedValue(key: string): Promise<Pair> {
  return [key, Buffer.from(await askHidden(`Value of ${key} (hidden): `, USE_A_FILE))];
}
