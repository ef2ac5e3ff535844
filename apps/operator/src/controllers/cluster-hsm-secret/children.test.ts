import { expect, test } from '@jest/globals';
import { childFor, isGrantedByParent } from './children.ts';

const parent = {
  apiVersion: 'hsm.j5t.io/v1alpha1',
  kind: 'ClusterHSMSecret',
  metadata: { name: 'registry', uid: 'uid' },
  spec: { namespaceSelector: { matchLabels: { team: 'a' } }, hsmSecretSpec: { keys: [{ key: 'public' }] } },
};
const child = childFor(parent, 'orders');
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });

test.each([
  ['its child', {}, true],
  ['a child with another key', { resource: { ...child, spec: { keys: [{ key: 'private' }] } } }, false],
  ['a child with one more field', { resource: { ...child, spec: { ...child.spec, path: 'other' } } }, false],
  ['another name, which is another path', { resource: withMetadata(child, { name: 'other' }) }, false],
  ['a namespace that does not match', { labels: { team: 'b' } }, false],
  ['a resource with only the label', { resource: withMetadata(child, { ownerReferences: [] }) }, false],
  ['the child of a namesake', { current: withMetadata(parent, { uid: 'new' }) }, false],
  [
    'a child while it is being deleted',
    { current: withMetadata(parent, { deletionTimestamp: 'now' }) },
    false,
  ],
])(
  'whether a parent grants %s',
  (_name, { resource = child, labels = { team: 'a' }, current = parent }, expected) => {
    expect(isGrantedByParent({ clusterHsmSecrets: new Map([['registry', current]]) }, resource, labels)).toBe(
      expected,
    );
  },
);
