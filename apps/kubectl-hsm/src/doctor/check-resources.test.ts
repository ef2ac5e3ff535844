import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { checkGrants, checkParentRefs } from './check-resources.ts';

const operator = { name: 'manager', namespace: 'system' };
const device = (name, access) => ({ metadata: { name, namespace: 'system' }, spec: { access } });
const user = (namespace, path, more = {}) => ({
  kind: 'HSMSecret',
  namespace,
  name: path,
  parentRef: operator,
  handled: true,
  needs: { namespace, path, write: false, ...more },
});
const rulesIn = ({ fix }) => parse(fix.slice(fix.indexOf('\n')));

test('prints the rules that are missing, and they are enough', () => {
  const existing = [{ paths: ['shared'], namespaceSelector: { matchLabels: { tier: 'web' } } }];
  const labels = new Map([['shop', { tier: 'web' }]]);
  const users = [
    user('system', 'own'),
    user('shop', 'shared'),
    user('shop', 'tls'),
    user('shop', 'db'),
    user('shop', 'shared', { write: true }),
    user('no', '0123'),
  ];
  const [finding] = checkGrants([device('pico', existing)], users, labels);
  expect(rulesIn(finding)).toEqual([
    { namespaces: ['shop'], paths: ['db', 'tls'] },
    { namespaces: ['shop'], paths: ['shared'], write: true },
    { namespaces: ['no'], paths: ['0123'] },
  ]);
  expect(finding.fix).toContain('"no"');
  const mended = device('pico', [...existing, ...rulesIn(finding)]);
  expect(checkGrants([mended], users, labels)).toMatchObject([{ level: 'ok' }]);
});

test('a grant on one device does not cover a resource that names another', () => {
  const devices = [device('open', [{ paths: ['*'], namespaces: ['shop'] }]), device('closed')];
  expect(checkGrants(devices, [user('shop', 'db')], new Map())).toMatchObject([{ level: 'ok' }]);
  expect(checkGrants(devices, [user('shop', 'db', { device: 'closed' })], new Map())).toMatchObject([
    { level: 'fault', fix: expect.stringContaining('HSMDevice system/closed:') },
  ]);
});

test.each([
  [{ name: 'manager' }, false, 'ok'],
  [{ name: 'manager', namespace: 'other' }, false, 'fault'],
  [undefined, true, 'fault'],
  [{ name: 'second-manager' }, true, 'warning'],
])('parentRef %j, handled %s: %s', (parentRef, handled, level) => {
  expect(checkParentRefs(operator, [{ ...user('shop', 'db'), parentRef, handled }])).toMatchObject([
    { level },
  ]);
});
