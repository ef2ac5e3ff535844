import { isUtf8 } from 'node:buffer';
import { MAX_SECRET_BYTES } from '@hsm/api/limits';

/** Its message holds positions and names from the template, and never a value. */
export class TemplateError extends Error {
  override readonly name = 'TemplateError';
}

type Filter = (value: Buffer) => Buffer;
type Term = { readonly text: Buffer } | { readonly name: string };

/** Terms that are joined, then passed through each filter. Plain text is one term with no filter. */
interface Part {
  readonly terms: readonly Term[];
  readonly filters: readonly Filter[];
}

export type Template = readonly Part[];

// latin1 maps each byte to one character and back, so these filters keep any bytes intact.
const onBytes =
  (edit: (bytes: string) => string): Filter =>
  (value) =>
    Buffer.from(edit(value.toString('latin1')), 'latin1');

const percentEncode = (byte: string) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
const isVisible = (byte: number) => byte !== 0x20 && (byte < 0x09 || byte > 0x0d);

const FILTERS = new Map<string, Filter>([
  ['base64', (value) => Buffer.from(value.toString('base64'))],
  ['urlescape', onBytes((bytes) => bytes.replaceAll(/[^\w.~-]/g, percentEncode))],
  ['trim', (value) => value.subarray(value.findIndex(isVisible), value.findLastIndex(isVisible) + 1)],
  [
    'json',
    (value) => {
      if (!isUtf8(value)) throw new TemplateError('the json filter needs UTF-8 text; put base64 before it');
      return Buffer.from(JSON.stringify(value.toString()));
    },
  ],
]);

// The last two of a run of braces open an expression, so one can directly follow the `{` of a JSON object.
const OPENING = /\{\{(?!\{)/g;
const TOKEN = /\s*(?:(?<end>\}\})|"(?<text>[^"]*)"|(?<name>[\w.-]+)|\|\s*(?<filter>[\w.-]+))/y;

export function parseTemplate(source: string): Template {
  const parts: Part[] = [];
  for (let position = 0; position < source.length;) {
    OPENING.lastIndex = position;
    const opening = OPENING.exec(source)?.index ?? source.length;
    parts.push({ terms: [{ text: Buffer.from(source.slice(position, opening)) }], filters: [] });
    if (opening === source.length) break;
    const { part, end } = parseExpression(source, opening);
    parts.push(part);
    position = end;
  }
  return parts;
}

function parseExpression(source: string, opening: number): { part: Part; end: number } {
  const terms: Term[] = [];
  const filters: Filter[] = [];
  TOKEN.lastIndex = opening + 2;
  for (;;) {
    const { end, text, name, filter } = TOKEN.exec(source)?.groups ?? {};
    if (end !== undefined && terms.length > 0) return { part: { terms, filters }, end: TOKEN.lastIndex };
    if (filter !== undefined && terms.length > 0) filters.push(filterNamed(filter));
    else if (text !== undefined && filters.length === 0) terms.push({ text: Buffer.from(text) });
    else if (name !== undefined && filters.length === 0) terms.push({ name });
    else throw new TemplateError(`expected {{ key }} or {{ key | filter }} at character ${opening + 1}`);
  }
}

function filterNamed(name: string): Filter {
  const filter = FILTERS.get(name);
  if (filter) return filter;
  throw new TemplateError(`there is no filter "${name}"; use ${[...FILTERS.keys()].join(', ')}`);
}

export function namesIn(template: Template): string[] {
  return template.flatMap(({ terms }) => terms.flatMap((term) => ('name' in term ? [term.name] : [])));
}

/** Bytes that the templates of one resource may handle in all, so that none can stall the operator. */
const WORK_LIMIT = 8 * MAX_SECRET_BYTES;

/** Makes the function that renders each template of one resource. */
export function templateRenderer(valueOf: (name: string) => Buffer): (template: Template) => Buffer {
  let work = 0;
  const counted = (value: Buffer) => {
    work += value.length;
    if (work > WORK_LIMIT) throw new TemplateError('it makes more than the 1 MiB that a Secret holds');
    return value;
  };
  const renderPart = ({ terms, filters }: Part) =>
    filters.reduce<Buffer>(
      (value, filter) => counted(filter(value)),
      Buffer.concat(terms.map((term) => counted('name' in term ? valueOf(term.name) : term.text))),
    );
  return (template) => Buffer.concat(template.map(renderPart));
}
