import { type Entry, FileError, readEntries, type Remark } from './entries.ts';
import { Scanner } from './scanner.ts';

/**
 * Reads a `.env` file. Values are kept as typed: no `$NAME` or backslash sequence is expanded.
 * Where other tools would read a value differently, it is refused or `remark` is told. A remark holds no value.
 */
export function parseEnv(content: Uint8Array | string, remark: Remark): Map<string, string> {
  const commented: number[] = [];
  const values = readEntries(content, (text) => scanEnv(text, commented));
  if (commented.length > 0) {
    remark(
      `On line${commented.length > 1 ? 's' : ''} ${commented.join(', ')}, " # " starts a comment, which is left out. ` +
        'If it is part of a value, put quotes around the value.',
    );
  }
  for (const [key, value] of values) {
    if (value.includes('\\n')) remark(`The value of ${key} holds \\n, which is kept as typed.`);
  }
  return values;
}

function* scanEnv(text: string, commented: number[]): Generator<Entry> {
  const scanner = new Scanner(text);
  while (!scanner.done) {
    if (scanner.take(/\s+|#[^\n]*/y)) continue;
    const { line } = scanner;
    scanner.take(/export[ \t]+(?![ \t=])/y);
    const key = scanner.expect(
      /[^=\n]*=/y,
      'expected KEY=VALUE; a value that runs over several lines needs quotes around it',
    );
    const quote = scanner.take(/[^\S\n]*["']/y)?.trim();
    const value = quote ? quotedValue(scanner, quote) : bareValue(scanner, () => commented.push(line));
    yield { line, key: key.slice(0, -1).trim(), value };
  }
}

function quotedValue(scanner: Scanner, quote: string): string {
  const { line } = scanner;
  const closing = quote === '"' ? /[^"]*"/y : /[^']*'/y;
  const value = scanner.expect(closing, 'the quote that opens this value is never closed').slice(0, -1);
  // After a backslash the quote may be meant as part of the value, and so may what looks like a comment.
  if (!value.endsWith('\\')) scanner.take(/[^\S\n]+#[^\n]*/y);
  scanner.expect(
    /[^\S\n]*(?:\n|$)/y,
    'text follows the quote that closes this value; to keep a quote in a value, put the other kind around it',
    line,
  );
  return value;
}

function bareValue(scanner: Scanner, onComment: () => void): string {
  const text = scanner.take(/[^\n]*/y) ?? '';
  const hash = /\s#(\S)?/.exec(text);
  if (!hash) return text.trim();
  if (hash[1]) {
    throw new FileError(
      '" #" could start a comment or be part of the value; put quotes around the value',
      scanner.line,
    );
  }
  onComment();
  return text.slice(0, hash.index).trim();
}
