import { X509Certificate } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { issueAuthority, issueLeaf, usableUntil } from './certificates.ts';

const HOUR = 60 * 60_000;
const issue = (authority) =>
  issueLeaf(authority, { names: ['a.example', 'b.example'], usages: ['serverAuth'] }, HOUR);

test('a leaf is usable for its names until it expires', async () => {
  const authority = await issueAuthority();
  const before = Date.now();
  const leaf = await issue(authority);
  expect(usableUntil(leaf, authority, ['b.example'])).toBeGreaterThan(before + HOUR - 1000);
  expect(usableUntil(leaf, authority, ['b.example'])).toBeLessThanOrEqual(Date.now() + HOUR);
  expect(new X509Certificate(leaf.cert).ca).toBe(false);
});

test('a leaf is unusable with another name, authority or key, or when it is not a certificate', async () => {
  const authority = await issueAuthority();
  const leaf = await issue(authority);
  expect(usableUntil(leaf, authority, ['c.example'])).toBe(0);
  expect(usableUntil(leaf, await issueAuthority())).toBe(0);
  expect(usableUntil({ ...leaf, key: authority.key }, authority)).toBe(0);
  expect(usableUntil({ cert: 'junk', key: '' }, authority)).toBe(0);
});

test('renewing the authority keeps earlier leaves valid', async () => {
  const authority = await issueAuthority();
  const leaf = await issue(authority);
  const renewed = await issueAuthority(authority);
  expect(renewed.cert).not.toBe(authority.cert);
  expect(new X509Certificate(leaf.cert).checkIssued(new X509Certificate(renewed.cert))).toBe(true);
  expect(usableUntil(leaf, renewed)).toBeGreaterThan(0);
});
