import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { secrets } from '@hsm/runtime/kube/kinds';
import { expect, test } from '@jest/globals';
import { createTenant, expectNoLeak, expectQuiet } from '../testing/tenant.ts';
import { giveEachTestATenant, kube, sandbox, tenant } from './testing/tenants.ts';

giveEachTestATenant({ writer: 'true' });

const generate = [{ key: 'password', length: 20, alphabet: 'abc' }];

test('an immutable Secret is created once, complete', async () => {
  await tenant.store('db', { username: 'app' });
  const since = sandbox.audit.mark();
  await tenant.create('db', { generate, immutable: true });
  await tenant.reaches('db', 'Synced');
  await expectQuiet(sandbox);
  const data = await tenant.data('db');
  expect(data).toEqual({ username: 'app', password: expect.stringMatching(/^[abc]{20}$/) });
  expect(await tenant.stored('db')).toEqual(data);
  const requests = await tenant.requests(since);
  expect(requests.filter((request) => /^(?!get).* secrets$/.test(request))).toEqual(['create secrets']);
});

test('resources that race get the same value', async () => {
  const names = Array.from({ length: 8 }, (_, index) => `racer-${index}`);
  await Promise.all(names.map((name) => tenant.create(name, { generate, path: tenant.path('db') })));
  await tenant.reaches(names[0], 'Synced');
  const stored = await tenant.stored('db');
  for (const name of names) await tenant.holds(name, stored);
  await expect(tenant.rest.readSecret(tenant.path('db'), { previous: true })).rejects.toThrow();
});

test('a write that the token refuses is named, and changes nothing', async () => {
  await tenant.store('db', { big: Buffer.alloc(MAX_SECRET_BYTES - 10) });
  await tenant.create('db', { generate });
  expect((await tenant.reaches('db', 'WriteRefused')).status.syncStatus).toBe('Error');
  expect(Object.keys(await tenant.stored('db'))).toEqual(['big']);
  await tenant.store('db', { small: '1' });
  await tenant.reaches('db', 'Synced');
});

test('needs a write grant', async () => {
  const reader = await createTenant(sandbox);
  await reader.create('db', { generate });
  expect((await reader.reaches('db', 'AccessDenied')).message).toContain('"write":true');
  await reader.expectNotStored('db');
});

test('never replaces a value that a Secret holds, even inside a template or for another resource', async () => {
  await tenant.create('db', { generate, template: { url: 'db://{{ password }}' } });
  await tenant.reaches('db', 'Synced');
  const held = await tenant.data('db');
  await tenant.rest.deleteSecret(tenant.path('db'));
  await tenant.reaches('db', 'GenerateRefused');
  await tenant.create('newcomer', { generate, path: tenant.path('db') });
  await tenant.reaches('newcomer', 'GenerateRefused');
  expect(await tenant.data('db')).toEqual(held);

  await kube.delete(secrets, tenant.ref('db'));
  await tenant.reaches('newcomer', 'Synced');
  await tenant.holds('db', { url: `db://${(await tenant.stored('db')).password}` });
  expect(await tenant.data('db')).not.toEqual(held);
});

test('no value has leaked', () => expectNoLeak(sandbox));
