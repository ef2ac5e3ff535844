import { hsmSecretSpec } from '@hsm/api/resources/hsm-secret-spec';
import { Metadata } from '@hsm/protocol/secret';
import { expect, test } from '@jest/globals';
import { render } from './render.ts';

const VALUE = 'hush-hush';
const valuesOf = (values) => new Map(Object.entries(values).map(([key, value]) => [key, Buffer.from(value)]));
const rendered = (spec, data, templateValues = {}) =>
  render(
    { metadata: { name: 'db' }, spec: hsmSecretSpec.parse(spec) },
    { data: valuesOf(data), metadata: Metadata.create() },
    valuesOf(templateValues),
  );
const typed = (type) => ({ secretType: `kubernetes.io/${type}` });

test('a template alone delivers no stored key, and a template value hides one', () => {
  const { secret } = rendered({ template: { url: '{{ a }}{{ b }}' } }, { a: '1', b: '2' }, { b: '3' });
  expect(secret.data).toEqual(valuesOf({ url: '13' }));
});

test.each([
  [{ keys: [{ key: 'b' }] }, { a: VALUE }, 'KeyNotFound', 'no key b'],
  [{ keys: [{ key: 'b', optional: true }] }, { a: VALUE }, 'KeyNotFound', 'none of the keys'],
  [{ template: { a: '{{ toString }}' } }, { a: VALUE }, 'KeyNotFound', 'no key toString'],
  [{ configMaps: [{ name: 'trust', key: 'b' }] }, { a: VALUE }, 'KeyNotFound', 'ConfigMap trust'],
  [{ template: { out: '{{ a' } }, { a: VALUE }, 'TemplateError', 'template of out'],
  [{ template: { 'bad key': 'x' } }, { a: VALUE }, 'InvalidSecret', '"bad key"'],
  [{ template: { out: '{{ a }}{{ a }}' } }, { a: VALUE.repeat(60_000) }, 'InvalidSecret', '1 MiB'],
  [{ secretLabels: { 'a/b/c': 'x' } }, { a: VALUE }, 'InvalidSecret', 'secretLabels'],
  [{ secretAnnotations: { 'a b': 'x' } }, { a: VALUE }, 'InvalidSecret', 'secretAnnotations'],
  [typed('tls'), { 'tls.key': VALUE }, 'InvalidSecret', 'tls.crt'],
  [typed('dockerconfigjson'), { '.dockerconfigjson': `{"a": ${VALUE}` }, 'InvalidSecret', 'JSON object'],
  [typed('basic-auth'), { a: VALUE }, 'InvalidSecret', 'username or password'],
  [typed('ssh-auth'), { 'ssh-privatekey': '' }, 'InvalidSecret', 'not empty'],
  [
    { configMaps: [{ name: 'trust', key: 'a' }] },
    { a: `-----BEGIN EC PRIVATE KEY-----\n${VALUE}` },
    'InvalidSecret',
    'private key',
  ],
])('%j is refused with its cause, and never a value', (spec, data, reason, cause) => {
  const verdict = rendered(spec, data);
  expect(verdict).toMatchObject({ reason, message: expect.stringContaining(cause) });
  expect(verdict.message).not.toContain(VALUE);
});
