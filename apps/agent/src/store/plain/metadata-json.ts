import type { Metadata } from '@hsm/protocol/secret';
import * as z from 'zod';

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? '');

// Read as entries, because a record schema would drop a label named `__proto__`.
const labels = z
  .custom<object>((value) => typeof value === 'object' && !Array.isArray(value))
  .transform((value): unknown => Object.entries(value))
  .pipe(z.array(z.tuple([z.string(), text])))
  .nullish();

const schema = z.object({
  description: text,
  labels,
  // The predecessor's first name for `labels`.
  tags: labels,
  format: text,
  dataType: text,
  createdAt: text,
  source: text,
});

/** Parses a `_metadata` object. A string says what is wrong with it, without quoting it. */
export function parseMetadataJson(value: Buffer): Metadata | string {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(value));
  } catch {
    return 'is not valid JSON';
  }
  const parsed = schema.safeParse(json ?? {});
  if (!parsed.success) {
    const field = parsed.error.issues[0]?.path[0];
    return field === undefined ? 'is not a JSON object' : `has the wrong type in "${String(field)}"`;
  }
  const { labels, tags, ...fields } = parsed.data;
  return { ...fields, labels: new Map([...(tags ?? []), ...(labels ?? [])]) };
}

export function formatMetadataJson({ labels, ...fields }: Metadata): Buffer {
  const set = Object.entries(fields).filter(([, value]) => value !== '');
  return Buffer.from(JSON.stringify({ ...Object.fromEntries(set), labels: Object.fromEntries(labels) }));
}
