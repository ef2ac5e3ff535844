import { type Entry, FileError, readEntries } from './entries.ts';
import { Scanner } from './scanner.ts';

/**
 * Reads a `.env` file. Values are kept as typed: no `$NAME` or backslash sequence is expanded.
 * Forms on which the dialects of `.env` disagree about where a value ends are refused.
 */
export function parseEnv(content: Uint8Array | string): Map<string, string> {
  return readEntries(content, scanEnv);
}

function* scanEnv(text: string): Generator<Entry> {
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
    const value = quote ? quotedValue(scanner, quote) : bareValue(scanner);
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

function bareValue(scanner: Scanner): string {
  const value = scanner.take(/[^\n]*/y) ?? '';
  if (/\s#/.test(value)) {
    throw new FileError(
      '" #" could start a comment or be part of the value; put quotes around the value',
      scanner.line,
    );
  }
  return value.trim();
}
