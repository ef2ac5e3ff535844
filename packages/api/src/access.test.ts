import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { parse } from 'yaml';
import { accessDeniedMessage, grantedPatterns, matchesPath, mayAccess } from './access.ts';

const metadata = { name: 'pico', namespace: 'hsm' };
const device = {
  metadata,
  spec: {
    access: [
      { paths: ['db', '_shared/*'], namespaces: ['orders'] },
      { paths: ['{namespace}/*'], namespaceSelector: {} },
      {
        paths: ['ca'],
        namespaces: ['pki'],
        namespaceSelector: { matchLabels: { team: 'sre' } },
        write: true,
      },
      { paths: ['nobody'] },
    ],
  },
};

describe('matchesPath', () => {
  test.each([
    ['db', 'db', true],
    ['db', 'db-prod', false],
    ['db.prod', 'dbxprod', false],
    ['team/*', 'team/a/b', true],
    ['team/*', 'team-b/a', false],
    ['*/tls', 'a/b/tls', true],
    ['ab*ba', 'aba', false],
    ['a*b*b', 'ab', false],
  ])('%s against %s', (pattern, path, expected) => {
    expect(matchesPath(pattern, path)).toBe(expected);
  });

  test('agrees with a regular expression', async () => {
    const text = (...letters: string[]) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 8 });
    await fc.assert(
      fc.property(text('a', 'b', '*'), text('a', 'b'), (pattern, path) => {
        expect(matchesPath(pattern, path)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(path));
      }),
      { numRuns: 2000 },
    );
  });

  test('answers for a pattern that would stall a backtracking matcher', () => {
    expect(matchesPath(`${'a*'.repeat(120)}b*`, 'a'.repeat(253))).toBe(false);
  });
});

describe('mayAccess', () => {
  test.each([
    ['hsm', {}, 'anything', true, true],
    ['orders', {}, 'db', false, true],
    ['orders', {}, 'db', true, false],
    ['orders', {}, '_shared/a/b', false, true],
    ['billing', {}, 'db', false, false],
    ['billing', {}, 'billing/key', false, true],
    ['billing', {}, 'orders/key', false, false],
    ['billing', undefined, 'billing/key', false, false],
    ['pki', undefined, 'ca', true, true],
    ['ops', { team: 'sre' }, 'ca', true, true],
    ['ops', { team: 'sre' }, 'ca', false, true],
    ['ops', { team: 'web' }, 'ca', false, false],
    ['ops', {}, 'nobody', false, false],
    ['*', {}, 'orders/key', false, false],
  ])('%s with labels %j, path %s, write %s', (namespace, labels, path, write, expected) => {
    expect(mayAccess(device, { namespace, labels, path, write })).toBe(expected);
  });
});

test('granted patterns have the namespace filled in', () => {
  expect(grantedPatterns(device, { namespace: 'orders', labels: {}, write: false })).toEqual([
    'db',
    '_shared/*',
    'orders/*',
  ]);
});

test.each([false, true])('the rule in a denial grants the request and no more (write: %s)', (write) => {
  const request = { namespace: '123', labels: {}, path: 'true', write };
  const message = accessDeniedMessage(device, request);
  const granted = { metadata, spec: { access: [parse(message.slice(message.indexOf('{')))] } };

  expect(message).toContain('HSMDevice hsm/pico');
  expect(mayAccess(granted, request)).toBe(true);
  expect(mayAccess(granted, { ...request, write: true })).toBe(write);
  expect(mayAccess(granted, { ...request, path: 'true2' })).toBe(false);
});
