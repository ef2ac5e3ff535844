import { type Entry, FileError, readEntries } from './entries.ts';
import { Scanner } from './scanner.ts';

/**
 * Reads a flat JSON object, with comments and a trailing comma if it has them.
 * `JSON.parse` would round long numbers, hide duplicate keys and quote the source in its errors.
 */
export function parseJson(content: Uint8Array | string): Map<string, string> {
  return readEntries(content, scanJson);
}

function* scanJson(text: string): Generator<Entry> {
  const scanner = new Scanner(text);
  const next = () => {
    while (scanner.take(/\s+|\/\/[^\n]*|\/\*[^]*?\*\//y));
    return scanner;
  };
  if (next().done) return;
  scanner.expect(/\{/y, 'expected one object, such as {"key": "value"}');
  while (!next().take(/\}/y)) {
    const { line } = scanner;
    scanner.expect(/"/y, 'expected a key in double quotes, or "}"');
    const key = restOfString(scanner);
    next().expect(/:/y, 'expected ":" after the key');
    yield { line, key, value: scalar(next()) };
    const lastLine = scanner.line;
    next().expect(/,|(?=\})/y, 'expected "," or "}" after the value', lastLine);
  }
  if (!next().done) throw new FileError('text follows the end of the object', scanner.line);
}

function scalar(scanner: Scanner): string {
  if (scanner.take(/"/y)) return restOfString(scanner);
  if (scanner.take(/null\b/y)) return '';
  if (scanner.take(/[[{]/y)) {
    throw new FileError('a nested object or list is not a value; write it as a string', scanner.line);
  }
  return scanner.expect(
    /true|false|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?/y,
    'expected a string in double quotes, a number, true, false or null',
  );
}

function restOfString(scanner: Scanner): string {
  const { line } = scanner;
  let value = '';
  while (!scanner.take(/"/y)) {
    if (scanner.done) throw new FileError('the quote that opens this string is never closed', line);
    value += scanner.take(/[^"\\]+/y) ?? escaped(scanner);
  }
  return value;
}

function escaped(scanner: Scanner): string {
  const sequence = scanner.expect(
    /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y,
    'JSON has no such escape; write a backslash as \\\\',
  );
  return String(JSON.parse(`"${sequence}"`));
}
