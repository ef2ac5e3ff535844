import { Document, visit } from 'yaml';
import { note, say } from './output.ts';
import { printable } from './printable.ts';

export const OUTPUT_FORMATS = ['text', 'table', 'json', 'yaml'] as const;
export type OutputFormat = (typeof OUTPUT_FORMATS)[number];

export function isStructured(format: OutputFormat): boolean {
  return format === 'json' || format === 'yaml';
}

/** Prints `data` for a program, or lets `forPeople` print it. */
export function show(format: OutputFormat, data: unknown, forPeople: () => void): void {
  if (format === 'json') say(JSON.stringify(data, undefined, 2));
  else if (format === 'yaml') process.stdout.write(toYaml(data));
  else forPeople();
}

/** Text for people, which moves to standard error when the output is for a program. */
export function sayBeside(format: OutputFormat, text: string): void {
  (isStructured(format) ? note : say)(text);
}

/** YAML that is safe to print, and that YAML 1.1 readers such as kubectl read the same way. */
export function toYaml(data: unknown): string {
  const document = new Document(data, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, node) {
      // Escapes mean something only inside double quotes.
      if (typeof node.value === 'string' && printable(node.value) !== node.value) node.type = 'QUOTE_DOUBLE';
    },
  });
  return printable(document.toString({ lineWidth: 0 }));
}
