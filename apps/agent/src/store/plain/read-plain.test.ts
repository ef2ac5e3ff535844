import { expect, test } from '@jest/globals';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { readPlain } from './read-plain.ts';

function read(labelled) {
  const objects = labelled.map(([label, value], index) => ({
    handle: String(index),
    application: '',
    label,
    value: value === undefined ? undefined : Buffer.from(value),
  }));
  return readPlain(objects);
}

function values(labelled) {
  const secrets = [...read(labelled)].filter(([, { revision }]) => revision && !revision.deleted);
  return Object.fromEntries(
    secrets.map(([path, { revision }]) => [
      path,
      Object.fromEntries([...revision.data].map(([key, value]) => [key, String(value)])),
    ]),
  );
}

const TOMBSTONE = '{"labels":{"sync.deleted":"true","sync.version":"0"}}';

test.each([
  [
    'a path that begins another',
    { 'db/password': '1', 'db-prod/password': '2' },
    { db: { password: '1' }, 'db-prod': { password: '2' } },
  ],
  ['the bare label', { db: '1', 'db/user': '2' }, { db: { data: '1', user: '2' } }],
  ['a nested path', { 'a/k': '1', 'a/b/k': '2' }, { a: { k: '1' }, 'a/b': { k: '2' } }],
  ['a nested bare label with metadata', { 'a/b': '1', 'a/b/_metadata': '{}' }, { 'a/b': { data: '1' } }],
  [
    'a nested bare label beside its keys',
    { 'a/b': '1', 'a/b/k': '2', 'a/b/_metadata': '{}' },
    { 'a/b': { data: '1', k: '2' } },
  ],
  [
    'a nested bare label beside its parent',
    { 'a/k': '1', 'a/_metadata': '{}', 'a/b': '2', 'a/b/_metadata': '{}' },
    { a: { k: '1' }, 'a/b': { data: '2' } },
  ],
  [
    'a key named as a nested secret',
    { 'a/b': '1', 'a/_metadata': '{}', 'a/b/k': '2', 'a/b/_metadata': '{}' },
    { a: { b: '1' }, 'a/b': { k: '2' } },
  ],
  ['a key named as a deleted secret', { 'a/b': '1', 'a/b/_metadata': TOMBSTONE }, { a: { b: '1' } }],
  ['an empty value', { 'a/k': '' }, { a: { k: '' } }],
  ['metadata whose last key is gone', { 'a/_metadata': '{"description":"x"}' }, {}],
  ['an object with no label', { '': 'x' }, {}],
])('reads %s', (_, objects, expected) => {
  expect(values(Object.entries(objects))).toEqual(expected);
});

test('reads every one of 100 three-key secrets whole', () => {
  const secrets = Object.fromEntries(
    Array.from({ length: 100 }, (_, index) => [`app-${index}`, { a: `${index}`, b: 'b', c: 'c' }]),
  );
  const objects = Object.entries(secrets).flatMap(([path, data]) =>
    plainObjects(path, { data, metadata: {} }),
  );
  expect(values(objects.map(({ label, value }) => [label, value]))).toEqual(secrets);
});

test('reads metadata, under old and new names, with a byte order mark and nulls', () => {
  const json =
    '\uFEFF{"description":"d","tags":{"a":"1"},"labels":{"__proto__":"2","sync.version":"1757000001"},"format":null,"dataType":"pem","other":1}';
  const { revision, fault } = read([
    ['a/k', 'v'],
    ['a/_metadata', json],
  ]).get('a');
  expect(fault).toBeUndefined();
  expect(revision.version).toEqual({ clock: 1757000001, writer: 0 });
  expect(revision.metadata).toMatchObject({ description: 'd', format: '', dataType: 'pem' });
  expect([...revision.metadata.labels.keys()]).toEqual(['a', '__proto__', 'sync.version']);
});

test('reads a tombstone', () => {
  expect(read([['a/_metadata', TOMBSTONE]]).get('a').revision.deleted).toBe(true);
});

test('takes equal copies of an object as one', () => {
  expect(
    read([
      ['a/k', 'v'],
      ['a/k', 'v'],
    ]).get('a').fault,
  ).toBeUndefined();
});

test.each([
  [
    'metadata that is not JSON',
    ['a/_metadata', '{"description": hunter2'],
    /"a\/_metadata" is not valid JSON/,
  ],
  ['metadata that is a list', ['a/_metadata', '["hunter2"]'], /is not a JSON object/],
  ['metadata with a wrong type', ['a/_metadata', '{"labels":{"hunter2":1}}'], /wrong type in "labels"/],
  ['copies that differ', ['a/k', 'hunter2'], /2 objects hold different values for "a\/k"/],
  ['an unreadable key', ['a/other', undefined], /"a\/other" cannot be read/],
  ['keys beside a tombstone', ['a/_metadata', TOMBSTONE], /marks it as deleted, yet it has keys/],
])('reports %s against that secret alone, without quoting it', (_, object, message) => {
  const secrets = read([['a/k', 'v'], object, ['b/k', 'v']]);
  expect(secrets.get('a').fault).toMatch(message);
  expect(secrets.get('a').fault).not.toContain('hunter2');
  expect(secrets.get('b').fault).toBeUndefined();
});
