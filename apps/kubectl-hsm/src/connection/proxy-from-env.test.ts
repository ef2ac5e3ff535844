import { expect, test } from '@jest/globals';
import { proxyFromEnv } from './proxy-from-env.ts';

const PROXY = 'http://proxy.test:3128';

test.each([
  ['api.corp.test', '', true],
  ['api.corp.test', '*', false],
  ['api.corp.test', 'other.test, CORP.test', false],
  ['api.corp.test', '*.corp.test', false],
  ['api.corp.test', 'orp.test', true],
  ['corp.test', '.corp.test', true],
  ['corp.test', 'corp.test:443', false],
  ['corp.test:6443', 'corp.test:443', true],
  ['192.0.2.7:6443', '192.0.2.0/24', false],
  ['192.0.2.7:6443', '192.0.2.7:6443', false],
  ['192.0.2.7', '192.0.2.8/29,2.7,192.0.2.0/99,::/0', true],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['[2001:db8::1]:6443', '[2001:db8::1]:6443', false],
  ['localhost:6443', '', false],
  ['127.0.0.2', '', false],
  ['[::1]', '', false],
])('%s with NO_PROXY=%s goes through the proxy: %s', (host, NO_PROXY, proxied) => {
  const proxy = proxyFromEnv(new URL(`https://${host}`), { HTTPS_PROXY: PROXY, NO_PROXY });
  expect(proxy).toBe(proxied ? PROXY : undefined);
});

test('lower-case names work, and a proxy needs no scheme', () => {
  const [server, env] = [new URL('https://corp.test'), { https_proxy: 'proxy.test:3128' }];
  expect(proxyFromEnv(server, env)).toBe(PROXY);
  expect(proxyFromEnv(server, { ...env, no_proxy: 'corp.test' })).toBeUndefined();
  expect(proxyFromEnv(server, {})).toBeUndefined();
});
