import type { Page } from '@hsm/protocol/page';
import type { DataObject } from '../card/card.ts';
import { decodePage } from './sealed/page-codec.ts';
import type { PageKey } from './sealed/page-key.ts';
import { parsePageLabel } from './sealed/page-label.ts';

export const APPLICATION = 'hsm-secrets-operator';

type Meaning =
  | { readonly kind: 'plain' | 'set-aside' | 'spent' | 'missing-key' | 'damaged-chunk' }
  | { readonly kind: 'newer'; readonly format: number }
  | { readonly kind: 'damaged-page'; readonly id: string }
  | { readonly kind: 'page'; readonly id: string; readonly page: Page }
  | { readonly kind: 'chunk'; readonly id: string; readonly index: number; readonly bytes: Buffer };

/** A data object, and what it turned out to be. */
export type StoredObject = DataObject & Meaning;
export type StoredPage = StoredObject & { kind: 'page' };
export type StoredChunk = StoredObject & { kind: 'chunk' };

export function identify(object: DataObject, key: PageKey | undefined): StoredObject {
  const { handle, label, application, value } = object;
  return { handle, label, application, value, ...meaningOf(object, key) };
}

function meaningOf({ label, value }: DataObject, key: PageKey | undefined): Meaning {
  const parsed = parsePageLabel(label);
  if (!parsed) return { kind: 'plain' };
  if (!('keyTag' in parsed)) return parsed;
  if (!key || (parsed.keyTag !== '' && parsed.keyTag !== key.tag)) return { kind: 'missing-key' };
  const bytes = value && key.open(label, value);
  const { id } = parsed;
  if (parsed.kind === 'chunk') {
    return bytes ? { kind: 'chunk', id, index: parsed.index, bytes } : { kind: 'damaged-chunk' };
  }
  const page = bytes && decodePage(bytes);
  return page ? { kind: 'page', id, page } : { kind: 'damaged-page', id };
}

/**
 * Another application's objects are read, and never destroyed. OpenSC gives an object that was
 * written with no application its label as one.
 */
export function isForeign({ application, label }: DataObject): boolean {
  return application !== APPLICATION && application !== '' && application !== label;
}
