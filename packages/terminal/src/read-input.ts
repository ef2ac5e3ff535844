import { createReadStream } from 'node:fs';
import { Failure } from './failure.ts';
import { exactText } from './printable.ts';

export const STDIN = '-';

const MIB = 1024 * 1024;
const MAX_KEY_FILE_BYTES = MIB;
const FILE_PROBLEMS: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file or folder',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
  ENOSPC: 'the disk is full',
};

let stdinTaken = false;

export function sourceName(file: string): string {
  return file === STDIN ? 'standard input' : file;
}

export function fileProblem(error: unknown): string {
  const { code = 'unknown error' } = error as NodeJS.ErrnoException;
  return FILE_PROBLEMS[code] ?? code;
}

/** Reads a file or standard input, and stops as soon as it passes `limit`. `name` is for messages. */
export async function readInput(file: string, limit: number, name = sourceName(file)): Promise<Buffer> {
  if (file === STDIN && stdinTaken) throw new Failure('usage', 'Standard input can be read only once.');
  stdinTaken ||= file === STDIN;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    const stream: AsyncIterable<Buffer> = file === STDIN ? process.stdin : createReadStream(file);
    for await (const chunk of stream) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > limit) break;
    }
  } catch (error) {
    throw new Failure('usage', `Cannot read ${name}: ${fileProblem(error)}.`);
  }
  if (size > limit) throw new Failure('usage', `Cannot use ${name}: it is larger than ${limit / MIB} MiB.`);
  return Buffer.concat(chunks);
}

/** The text of a file of keys. Messages name the flag, since people pass the key itself by mistake. */
export async function readKeyFile(file: string, flag: string): Promise<string> {
  const text = exactText(await readInput(file, MAX_KEY_FILE_BYTES, `the file given to ${flag}`));
  if (text === undefined) throw new Failure('usage', `The file given to ${flag} is not UTF-8 text.`);
  return text.replace(/^\uFEFF/, '');
}

/** A PIN or passphrase: a file's only line. */
export async function readLineFile(file: string, flag: string): Promise<string> {
  const [line = '', ...rest] = (await readKeyFile(file, flag)).split(/\r\n?|\n/);
  if (line === '' || rest.some((other) => other.trim() !== '')) {
    throw new Failure('usage', `The file given to ${flag} must hold exactly one line.`);
  }
  // An unseen space would spend a PIN try, or lock a backup with a passphrase that nobody knows.
  if (line !== line.trim()) {
    throw new Failure(
      'usage',
      `The line in the file given to ${flag} starts or ends with a space. Remove it or, if it belongs there, type it at the prompt.`,
    );
  }
  return line;
}
