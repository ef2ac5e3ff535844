import { isAlias, isMap, isScalar, LineCounter, parseAllDocuments, type ParsedNode } from 'yaml';
import { type Entry, FileError, readEntries } from './entries.ts';

/** Reads a flat YAML mapping. Every value is text, so `0123`, `no` and `1e3` stay as typed. */
export function parseYaml(content: Uint8Array | string): Map<string, string> {
  return readEntries(content, scanYaml);
}

function* scanYaml(text: string): Generator<Entry> {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  const documents = parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false, lineCounter });
  // The library's own messages quote the source.
  const [fault] = documents.flatMap((document) => document.errors);
  if (fault) {
    const line = lineAt(fault.pos[0]);
    if (text.split('\n')[line - 1]?.includes('\u00A0')) {
      throw new FileError('this line holds a no-break space; type an ordinary space instead', line);
    }
    const cause = fault.code.toLowerCase().replaceAll('_', ' ');
    throw new FileError(
      `not valid YAML (${cause}); check the indentation, and quote values that hold punctuation`,
      line,
    );
  }
  const [mapping, second] = documents
    .flatMap(({ contents }) => contents ?? [])
    .filter(({ range }) => range[1] > range[0]);
  if (!mapping) return;
  if (second) throw new FileError('a second document starts here; keep one', lineAt(second.range[0]));
  if (!isMap(mapping)) throw new FileError('expected "key: value" lines', lineAt(mapping.range[0]));
  for (const { key, value } of mapping.items) {
    const line = lineAt(key.range[0]);
    if (!value) throw new FileError('expected "key: value"', line);
    yield { line, key: scalar(key, text, line), value: scalar(value, text, line) };
  }
}

function scalar(node: ParsedNode, text: string, line: number): string {
  if (isAlias(node) || node.anchor || (node.tag && node.tag !== 'tag:yaml.org,2002:str')) {
    throw new FileError('YAML gives a leading "!", "&" or "*" a meaning; put quotes around the value', line);
  }
  if (!isScalar(node)) {
    throw new FileError('a nested object or list is not a value; quote it, or write it after "|"', line);
  }
  const value = node.source;
  const [start, end] = node.range;
  if (node.type === 'PLAIN' && /^[ \t]*#\S/.test(text.slice(end, node.range[2]))) {
    throw new FileError(
      '"#" could start a comment or be part of the value; put quotes around the value',
      line,
    );
  }
  if (/-----BEGIN [^\n-]+----- /.test(value) && text.slice(start, end).includes('\n')) {
    throw new FileError('YAML would join the lines of this PEM block; write it after "|", indented', line);
  }
  return value;
}
