import { styleText } from 'node:util';
import { printable, printableLine } from './printable.ts';
import { eraseProgress } from './progress.ts';

type Colour = 'red' | 'yellow' | 'green';

/** A result, on standard output. `tag` is our own word, and is coloured on a terminal. */
export function say(text: string, tag?: readonly [Colour, string]): void {
  write(process.stdout, text, tag);
}

/** A remark for a person, on standard error, where it stays out of pipes. */
export function note(text: string, tag?: readonly [Colour, string]): void {
  write(process.stderr, text, tag);
}

export function warn(text: string): void {
  note(text, ['yellow', 'Warning:']);
}

function write(stream: NodeJS.WriteStream, text: string, tag?: readonly [Colour, string]): void {
  eraseProgress();
  stream.write(`${tag ? `${styleText(...tag, { stream })} ` : ''}${printable(text)}\n`);
}

type Row = readonly (string | number | undefined)[];

/** Aligned columns. An empty cell shows as `-`, so that splitting on spaces keeps working. */
export function table(rows: readonly Row[]): string {
  const cells = rows.map((row) => row.map((cell) => printableLine(String(cell ?? '')) || '-'));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const pad = (cell: string, column: number, row: string[]) =>
    column === row.length - 1 ? cell : cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(pad).join('   ')).join('\n');
}

/** `Name: value` lines, without those that have no value. */
export function fields(values: Record<string, string | number | undefined>): string {
  return table(
    Object.entries(values)
      .filter(([, value]) => value !== undefined && value !== '')
      .map(([name, value]) => [`${name}:`, value]),
  );
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString('en-US')} ${noun}${number === 1 ? '' : 's'}`;
}

/** A list short enough to read. */
export function some(names: readonly string[], most = 8): string {
  const more = names.length > most ? ` and ${names.length - most} more` : '';
  return names.slice(0, most).join(', ') + more;
}
