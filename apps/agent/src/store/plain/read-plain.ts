import { Metadata } from '@hsm/protocol/secret';
import { isSyncDeleted, syncVersion } from '@hsm/protocol/sync-labels';
import type { DataObject } from '../../card/card.ts';
import type { Revision } from '../revision.ts';
import { parseMetadataJson } from './metadata-json.ts';

export const METADATA_SUFFIX = '/_metadata';
/** The key that is stored under the path alone. */
export const BARE_KEY = 'data';

/** The plain objects under one path. */
export interface PlainSecret {
  readonly objects: readonly DataObject[];
  /** Unset when metadata is all that is left of it. */
  readonly revision: Revision | undefined;
  readonly fault: string | undefined;
}

interface Group {
  readonly metadata: DataObject[];
  readonly keys: { readonly key: string; readonly object: DataObject }[];
}

/** Sorts the predecessor's one-object-per-key layout into secrets. */
export function readPlain(objects: readonly DataObject[]): Map<string, PlainSecret> {
  const groups = new Map<string, Group>();
  const groupOf = (path: string) => {
    const group = groups.get(path) ?? { metadata: [], keys: [] };
    groups.set(path, group);
    return group;
  };
  const labelled = objects.filter(({ label }) => label !== '');
  const isMetadata = ({ label }: DataObject) => label.endsWith(METADATA_SUFFIX);
  const values = labelled.filter((object) => !isMetadata(object));
  for (const object of labelled.filter(isMetadata)) groupOf(parentOf(object.label)).metadata.push(object);

  const described = new Set(
    [...groups].filter(([, group]) => !group.metadata.every(isTombstone)).map(([path]) => path),
  );
  const withKeys = new Set(values.map(({ label }) => parentOf(label)));
  for (const object of values) {
    const { label } = object;
    const parent = parentOf(label);
    // `a/b` is the key `b` of `a`, unless metadata shows a secret `a/b` that accounts for it better.
    const bare = parent === '' || (described.has(label) && !(described.has(parent) && withKeys.has(label)));
    groupOf(bare ? label : parent).keys.push({
      key: bare ? BARE_KEY : label.slice(parent.length + 1) || BARE_KEY,
      object,
    });
  }
  groups.delete('');
  return new Map([...groups].map(([path, group]) => [path, toSecret(group)]));
}

function parentOf(label: string): string {
  return label.slice(0, Math.max(0, label.lastIndexOf('/')));
}

function isTombstone({ value }: DataObject): boolean {
  const metadata = value && parseMetadataJson(value);
  return typeof metadata === 'object' && isSyncDeleted(metadata);
}

function toSecret(group: Group): PlainSecret {
  const faults: string[] = [];
  const valueOf = (copies: readonly DataObject[]) => {
    const [first] = copies;
    if (!first) return undefined;
    const name = JSON.stringify(first.label);
    const { value } = first;
    if (!value || copies.some((copy) => !copy.value)) faults.push(`the object ${name} cannot be read`);
    else if (copies.some((copy) => !copy.value?.equals(value)))
      faults.push(`${copies.length} objects hold different values for ${name}; remove the wrong one`);
    return value;
  };

  const data = new Map<string, Buffer>();
  for (const [key, copies] of Map.groupBy(group.keys, ({ key }) => key)) {
    data.set(key, valueOf(copies.map(({ object }) => object)) ?? Buffer.alloc(0));
  }
  const json = valueOf(group.metadata);
  const parsed = json && parseMetadataJson(json);
  const name = JSON.stringify(group.metadata[0]?.label);
  if (typeof parsed === 'string') faults.push(`the metadata object ${name} ${parsed}; remove or replace it`);
  const metadata = typeof parsed === 'object' ? parsed : Metadata.create();

  // Either a delete was interrupted or the keys were written by hand after it, and nothing tells which.
  if (isSyncDeleted(metadata) && data.size > 0)
    faults.push(`the metadata object ${name} marks it as deleted, yet it has keys; remove one or the other`);
  const deleted = isSyncDeleted(metadata) && data.size === 0;
  const version = { clock: syncVersion(metadata), writer: 0 };
  return {
    objects: [...group.keys.map(({ object }) => object), ...group.metadata],
    revision:
      deleted || data.size > 0 || faults.length > 0
        ? { version, ancestors: [], deleted, data, metadata }
        : undefined,
    fault: faults[0],
  };
}
