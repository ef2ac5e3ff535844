import { expect, test } from '@jest/globals';
import { keyProblem, kubernetesKeyProblem, pathProblem } from './names.ts';

test.each(['db', 'a/b', '_shared/x', 'tls.example.com', 'Team_A/.env', 'a'.repeat(253)])(
  'the path %j is legal',
  (path) => expect(pathProblem(path)).toBeUndefined(),
);

test.each(['', '/a', 'a/', 'a//b', '.', 'a/../b', 'a b', 'a*', 'a\n', 'é', 'a'.repeat(254)])(
  'the path %j is refused',
  (path) => expect(pathProblem(path)).toMatch(/^a path/),
);

test.each([
  ['tls.crt', true, true],
  ['.dockerconfigjson', true, true],
  ['__proto__', true, true],
  ['k'.repeat(253), true, true],
  ['api key', true, false],
  ['clé', true, false],
  ['.', true, false],
  ['..data', true, false],
  ['', false, false],
  ['a/b', false, false],
  ['a\n', false, false],
  ['\uFEFFa', false, false],
  ['k'.repeat(254), false, false],
])('the key %j: on a token %s, in a Secret %s', (key, onToken, inSecret) => {
  expect(keyProblem(key) === undefined).toBe(onToken);
  expect(kubernetesKeyProblem(key) === undefined).toBe(inSecret);
});
