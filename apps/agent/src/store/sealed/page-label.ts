import { randomBytes } from 'node:crypto';

const FORMAT = 1;

/** What the label of a sealed object says. It is authenticated with the object's value. */
export type PageLabel =
  | { readonly kind: 'page'; readonly keyTag: string; readonly id: string }
  | { readonly kind: 'chunk'; readonly keyTag: string; readonly id: string; readonly index: number }
  | { readonly kind: 'newer'; readonly format: number }
  | { readonly kind: 'set-aside' | 'spent' };

// No legal path has a colon, and the predecessor's listing skips labels that end in `/_metadata`.
const ANY_FORMAT = /^hsm(\d+):.*\/_metadata$/s;
const THIS_FORMAT = /^hsm1:([\da-f]{4})([\da-f]{16})(?:\.(\d{1,3}))?\/_metadata$/;
const SET_ASIDE = 0;
const SPENT = `hsm${SET_ASIDE}:-`;

export function newPageId(): string {
  return randomBytes(8).toString('hex');
}

export function pageLabel(keyTag: string, id: string, chunkIndex?: number): string {
  return `hsm${FORMAT}:${keyTag}${id}${chunkIndex === undefined ? '' : `.${chunkIndex}`}/_metadata`;
}

/** The label that takes a page out of use and keeps it. */
export function setAsideLabel(label: string): string {
  return label.replace(/^hsm\d+/, `hsm${SET_ASIDE}`);
}

/** The label that takes a page out of use, on its way to being destroyed. */
export function spentLabel(label: string): string {
  return label.replace(/^hsm\d+:/, SPENT);
}

/** Undefined for a plain object's label. */
export function parsePageLabel(label: string): PageLabel | undefined {
  const digits = ANY_FORMAT.exec(label)?.[1];
  if (digits === undefined) return undefined;
  const format = Number(digits);
  if (format === SET_ASIDE) return { kind: label.startsWith(SPENT) ? 'spent' : 'set-aside' };
  if (format > FORMAT) return { kind: 'newer', format };
  // A mangled label is still one of our pages: it fails to open, and counts as damage.
  const [, keyTag = '', id = '', index] = THIS_FORMAT.exec(label) ?? [];
  return index === undefined
    ? { kind: 'page', keyTag, id }
    : { kind: 'chunk', keyTag, id, index: Number(index) };
}
