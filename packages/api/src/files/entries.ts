import { MAX_REQUEST_BYTES } from '../limits.ts';
import { kubernetesKeyProblem } from '../names.ts';

/** A file that cannot be read with certainty. The message gives a line number and never the line's text. */
export class FileError extends Error {
  override readonly name = 'FileError';

  constructor(problem: string, line?: number) {
    super(line === undefined ? problem : `line ${line}: ${problem}`);
  }
}

/** Shows the user how something doubtful was read. */
export type Remark = (text: string) => void;

export interface Entry {
  readonly line: number;
  readonly key: string;
  readonly value: string;
}

/** Decodes a file, has `scan` find its entries, and applies the rules that every format shares. */
export function readEntries(
  content: Uint8Array | string,
  scan: (text: string) => Iterable<Entry>,
): Map<string, string> {
  if (content.length > MAX_REQUEST_BYTES) throw new FileError('the file is larger than 8 MiB');
  const text = toText(content).replaceAll(/\r\n?/g, '\n');
  if (text.startsWith('```')) throw new FileError('remove the Markdown fence around the text', 1);
  const entries = new Map<string, Entry>();
  for (const entry of scan(text)) {
    const { line, key, value } = entry;
    const problem = kubernetesKeyProblem(key);
    if (problem) throw new FileError(problem, line);
    if (!value.isWellFormed()) throw new FileError('the value holds half of a Unicode escape pair', line);
    const earlier = entries.get(key);
    if (earlier) throw new FileError(`this key is already set on line ${earlier.line}; remove one`, line);
    entries.set(key, entry);
  }
  if (entries.size === 0) throw new FileError('the file holds no keys');
  return new Map([...entries].map(([key, { value }]) => [key, value]));
}

function toText(content: Uint8Array | string): string {
  const bytes = typeof content === 'string' ? new TextEncoder().encode(content) : content;
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new FileError('the file is not UTF-8 text; save it as UTF-8');
  }
}
