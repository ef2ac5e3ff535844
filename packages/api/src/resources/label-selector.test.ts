import { expect, test } from '@jest/globals';
import { type LabelSelector, matchesSelector } from './label-selector.ts';

test.each<[LabelSelector, boolean]>([
  [{}, true],
  [{ matchLabels: { team: 'orders' } }, true],
  [{ matchLabels: { team: 'orders', tier: 'web' } }, false],
  [{ matchExpressions: [{ key: 'team', operator: 'In', values: ['orders', 'billing'] }] }, true],
  [{ matchExpressions: [{ key: 'team', operator: 'NotIn', values: ['orders'] }] }, false],
  [{ matchExpressions: [{ key: 'tier', operator: 'NotIn', values: ['web'] }] }, true],
  [{ matchExpressions: [{ key: 'team', operator: 'DoesNotExist' }] }, false],
  [{ matchExpressions: [{ key: 'constructor', operator: 'Exists' }] }, false],
])('%j against team=orders is %s', (selector, expected) => {
  expect(matchesSelector(selector, { team: 'orders' })).toBe(expected);
});
