import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { describe, expect, test } from '@jest/globals';
import { asLabelValue, identifyingLabels, isLabelValue } from './ownership.ts';
import { planRemoval, planWrite } from './plan.ts';
import { CLAIMS_ANNOTATION, targetOf } from './target.ts';

const reference = {
  apiVersion: 'hsm.j5t.io/v1alpha1',
  kind: 'HSMSecret',
  name: 'db',
  uid: 'uid',
  controller: true,
};
const ownerWith = (spec = {}) => ({
  ...reference,
  metadata: { namespace: 'orders', name: 'db', uid: 'uid' },
  spec: { creationPolicy: 'Owner', deletionPolicy: 'Delete', ...spec },
});
const desired = {
  kind: 'Secret',
  name: 'db',
  data: new Map([['key', Buffer.from('new')]]),
  labels: identifyingLabels('db'),
  annotations: {},
  whole: { type: 'Opaque', immutable: false },
  origin: { source: 'hsm/a:db', version: '1' },
};
const share = { ...desired, labels: {}, whole: undefined };
const secret = (metadata = {}, fields = {}) =>
  targetOf('Secret', {
    metadata: { name: 'db', ...metadata },
    type: 'Opaque',
    data: { key: btoa('old') },
    ...fields,
  });
const annotated = (to, claims?) => ({
  annotations: {
    ...(to && { [OPT_IN[to]]: 'true' }),
    ...(claims && { [CLAIMS_ANNOTATION]: JSON.stringify(claims) }),
  },
});
const NONE = new Map();
const outcome = (plan) => plan?.action ?? plan?.reason;
const labelled = { labels: identifyingLabels('db') };
const theirs = { ownerReferences: [{ ...reference, kind: 'Certificate' }] };
const [adopt, merge] = [{ creationPolicy: 'Adopt' }, { creationPolicy: 'Merge' }];

describe('a whole Secret', () => {
  test.each([
    ['is missing', {}, undefined, 'create'],
    ['has our owner reference', {}, secret({ ownerReferences: [reference] }), 'patch'],
    ["has a namesake's", {}, secret({ ownerReferences: [{ ...reference, uid: 'old' }] }), 'patch'],
    ["has the predecessor's labels", {}, secret(labelled), 'patch'],
    ['has those and another controller', {}, secret({ ...labelled, ...theirs }), 'SecretConflict'],
    [
      'has the labels of another path',
      {},
      secret({ labels: identifyingLabels('db-prod') }),
      'SecretConflict',
    ],
    ['has no mark', {}, secret(), 'SecretConflict'],
    ['has a broken record', {}, secret({ annotations: { [CLAIMS_ANNOTATION]: '{"db":' } }), 'SecretConflict'],
    ['opted in, with no Adopt', {}, secret(annotated('adopt')), 'SecretConflict'],
    ['opted in to something else', adopt, secret(annotated('merge')), 'SecretConflict'],
    ['opted in', adopt, secret(annotated('adopt')), 'patch'],
    [
      'opted in, with another controller',
      adopt,
      secret({ ...annotated('adopt'), ...theirs }),
      'SecretConflict',
    ],
    ['was only merged into', {}, secret(annotated('merge', { db: { keys: ['key'] } })), 'SecretConflict'],
    ['has another type', {}, secret(labelled, { type: 'other' }), 'recreate'],
    ['was made immutable', {}, secret(labelled, { immutable: true }), 'recreate'],
    ['is being deleted', {}, secret({ ...labelled, deletionTimestamp: 'now' }), 'SyncFailed'],
  ])('that %s', (_name, spec, live, expected) => {
    expect(outcome(planWrite(ownerWith(spec), desired, live, NONE))).toBe(expected);
  });

  test('is not written again, even for a new version or when someone has frozen it', () => {
    const { object } = planWrite(ownerWith(), desired, undefined, NONE);
    const later = { ...desired, origin: { ...desired.origin, version: '2' } };
    expect(
      planWrite(ownerWith(), later, targetOf('Secret', { ...object, immutable: true }), NONE),
    ).toBeUndefined();
  });

  test('of a type that is a credential for the cluster is refused, should admission have let it by', () => {
    const whole = { type: 'kubernetes.io/service-account-token', immutable: false };
    expect(outcome(planWrite(ownerWith(), { ...desired, whole }, undefined, NONE))).toBe('InvalidSecret');
  });
});

describe('a share of a Secret', () => {
  const open = secret({ ...annotated('merge'), labels: { tier: 'gold' } });
  test.each([
    ["beside another's keys", open, { keys: ['other'] }, {}, 'patch'],
    ["with another's key", open, { keys: ['key'] }, {}, 'SecretConflict'],
    ['that another owns whole', open, {}, {}, 'SecretConflict'],
    ["with another's label, alike", open, { keys: [], labels: ['tier'] }, { tier: 'gold' }, 'patch'],
    [
      "with another's label, changed",
      open,
      { keys: [], labels: ['tier'] },
      { tier: 'tin' },
      'SecretConflict',
    ],
    [
      'that is immutable',
      secret(annotated('merge'), { immutable: true }),
      { keys: [] },
      {},
      'SecretConflict',
    ],
  ])('%s', (_name, live, rival, labels, expected) => {
    expect(
      outcome(planWrite(ownerWith(merge), { ...share, labels }, live, new Map([['rival', rival]]))),
    ).toBe(expected);
  });
});

test.each([
  ['ours', {}, secret({ ownerReferences: [reference] }), 'delete'],
  ["the predecessor's", {}, secret(labelled), 'delete'],
  ["the predecessor's, when we only asked to merge", merge, secret(labelled), undefined],
  [
    'one that another resource retained',
    {},
    secret({ ...labelled, ...annotated(undefined, { old: {} }) }),
    undefined,
  ],
  ["someone else's", {}, secret(), undefined],
  ['one that has since got another controller', {}, secret({ ...labelled, ...theirs }), undefined],
  ['a shared one', merge, secret(annotated('merge', { db: { keys: ['key'] } })), 'patch'],
  [
    'one whose opt-in was withdrawn',
    merge,
    secret(annotated(undefined, { db: { keys: ['key'] } })),
    undefined,
  ],
])('removal from %s', (_name, spec, live, expected) => {
  expect(outcome(planRemoval(ownerWith(spec), live, NONE))).toBe(expected);
});

test('every path has a valid label of its own', () => {
  const paths = ['db', 'a/b', 'a_b', '_shared/x', '_', 'db-', 'x'.repeat(252), 'x'.repeat(253)];
  const labels = paths.map(asLabelValue);
  expect(labels.filter((label) => label !== '' && isLabelValue(label))).toEqual(labels);
  expect(new Set(labels).size).toBe(paths.length);
  expect(labels[0]).toBe('db');
});
