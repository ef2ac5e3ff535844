import { createHash } from 'node:crypto';
import { Mutation, type DeepPartial, type MutationResult, type Put } from '@hsm/protocol/secret';
import type { Store } from '../store.ts';

type Values = Record<string, string | Buffer>;
type Conditions = Partial<Pick<Mutation, 'expect' | 'supersedes'>>;

export function toData(values: Values): Map<string, Buffer> {
  return new Map(Object.entries(values).map(([key, value]) => [key, Buffer.from(value)]));
}

export function put(path: string, values: Values, options: DeepPartial<Put> & Conditions = {}): Mutation {
  const value = { ...options, data: toData(values) };
  return Mutation.create({ ...options, path, change: { $case: 'put', value } });
}

export function change(
  kind: 'delete' | 'rollback' | 'dropTombstone',
  path: string,
  conditions: Conditions = {},
): Mutation {
  return Mutation.create({ ...conditions, path, change: { $case: kind, value: {} } });
}

/** `changed`, `unchanged`, or the reason for a refusal without its prefix. */
export function outcomeOf({ outcome }: MutationResult): string {
  if (outcome?.$case !== 'applied') return String(outcome?.value.reason).replace('REFUSAL_', '');
  return outcome.value.changed ? 'changed' : 'unchanged';
}

export async function outcomes(store: Store, ...mutations: Mutation[]): Promise<string[]> {
  return (await store.write(mutations)).map(outcomeOf);
}

/** Every live secret, each value as one character for each byte. A faulty one shows as its fault. */
export function liveSecrets(store: Store): Record<string, Record<string, string> | string> {
  return Object.fromEntries(
    [...store.secrets]
      .filter(([, { current }]) => !current.deleted)
      .map(([path, { current, fault }]) => [
        path,
        fault ?? Object.fromEntries([...current.data].map(([key, value]) => [key, value.toString('latin1')])),
      ]),
  );
}

/** Bytes that do not repeat, and are the same on every run. */
export function noise(size: number, seed: string | number = ''): Buffer {
  return createHash('shake256', { outputLength: size }).update(String(seed)).digest();
}

export function typicalPath(index: number): string {
  return `team-${index % 10}/service-${String(index).padStart(4, '0')}`;
}

/** Three keys that come to 100 bytes with their values. */
export function typical(index: number, generation = 0): Mutation {
  const password = noise(16, `${index}/${generation}`).toString('hex');
  return put(typicalPath(index), {
    username: `service-${index}`.padEnd(16, '_'),
    password,
    host: 'postgres.databases.svc.local:543',
  });
}

export function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}
