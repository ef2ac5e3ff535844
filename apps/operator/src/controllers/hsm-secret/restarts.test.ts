import { expect, test } from '@jest/globals';
import { Bursts, usesSecret } from './restarts.ts';

test('a rollout waits for quiet, but not for ever', () => {
  const bursts = new Bursts();
  expect(bursts.delayMs('db', 'a', 0)).toBe(2000);
  expect(bursts.delayMs('db', 'a', 1500)).toBe(500);
  expect(bursts.delayMs('db', 'b', 1600)).toBe(2000);
  expect(bursts.delayMs('db', 'c', 29_500)).toBe(500);
  expect(bursts.delayMs('db', 'd', 30_000)).toBe(0);
  bursts.end('db');
  expect(bursts.delayMs('db', 'e', 31_000)).toBe(2000);
});

const name = 'db';
test.each([
  [{ containers: [{ env: [{ valueFrom: { secretKeyRef: { name } } }] }] }, true],
  [{ initContainers: [{ envFrom: [{ secretRef: { name } }] }] }, true],
  [{ volumes: [{ projected: { sources: [{ secret: { name } }] } }] }, true],
  [{ containers: [{ envFrom: [{ configMapRef: { name } }] }], volumes: [{ name }] }, false],
  [{ imagePullSecrets: [{ name }] }, false],
])('whether %j uses the Secret', (pod, expected) => {
  expect(usesSecret(pod, name)).toBe(expected);
});
