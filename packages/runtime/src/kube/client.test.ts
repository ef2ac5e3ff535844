import { startControlPlane } from '@hsm/testkit/control-plane/control-plane';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { inspect } from 'node:util';
import { EventRecorder } from '../events.ts';
import { silentLog } from '../log.ts';
import { KubeClient } from './client.ts';
import { configMaps, events, secrets } from './kinds.ts';

let plane;
let kube;
beforeAll(async () => {
  plane = await startControlPlane();
  kube = KubeClient.connect('test', plane.kubeconfigPath);
});
afterAll(async () => {
  kube?.close();
  await plane?.stop();
});

const named = (name) => ({ namespace: 'default', name });

test('a refusal that quotes the Secret is reported without it', async () => {
  const value = btoa('a planted value');
  await kube.create(secrets, { metadata: named('quoted'), data: { key: value } });
  const patch = { metadata: { labels: { count: 1 } } };
  const fromKubectl = await plane.kubectl(
    ['patch', 'secret', 'quoted', '--type=merge', '-p', JSON.stringify(patch)],
    { allowFailure: true },
  );
  expect(fromKubectl.stderr).toContain(value);

  const error = await kube.patch(secrets, named('quoted'), patch).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 422, reason: 'Invalid' });
  expect(inspect(error, { depth: null })).not.toContain(value);
});

test('a list of several pages is whole', async () => {
  for (let batch = 0; batch < 21; batch++) {
    const create = (_, index) =>
      kube.create(configMaps, { metadata: { ...named(`many-${batch}-${index}`), labels: { many: '' } } });
    await Promise.all(Array.from({ length: 25 }, create));
  }
  expect(await kube.list(configMaps, { labelSelector: 'many', metadataOnly: true })).toHaveLength(525);
});

test('large objects come in pages of bounded size, each object once', async () => {
  const names = Array.from({ length: 30 }, (_, index) => `heavy-${10 + index}`);
  const data = { text: 'x'.repeat(1_000_000) };
  for (const name of names)
    await kube.create(configMaps, { metadata: { ...named(name), labels: { heavy: '' } }, data });
  const pages = await Array.fromAsync(kube.pages(configMaps, { labelSelector: 'heavy' }));
  expect(Math.max(...pages.map(({ items }) => items.length))).toBeLessThanOrEqual(16);
  expect(pages.flatMap(({ items }) => items.map(({ metadata }) => metadata.name))).toEqual(names);
});

test('a delete spares a namesake, and an empty name addresses nothing', async () => {
  await kube.create(configMaps, { metadata: named('kept') });
  await expect(kube.delete(configMaps, named('kept'), { uid: 'another' })).rejects.toMatchObject({
    code: 409,
  });
  await expect(kube.delete(configMaps, named(''))).rejects.toThrow('needs a name');
  expect([
    await kube.delete(configMaps, named('kept')),
    await kube.delete(configMaps, named('kept')),
  ]).toEqual([true, false]);
});

test('a watch event of many chunks arrives whole', async () => {
  const data = { text: '日本'.repeat(100_000) };
  const { metadata } = await kube.create(configMaps, { metadata: named('large') });
  await kube.patch(configMaps, metadata, { data });
  const seen = await Array.fromAsync(
    kube.watch(configMaps, { fieldSelector: 'metadata.name=large' }, metadata.resourceVersion, undefined, 5),
  );
  expect(seen[0].object.data).toEqual(data);
});

test('a repeated event raises a count, even for the longest name', async () => {
  const subject = await kube.create(configMaps, { metadata: named('n'.repeat(253)) });
  const recorder = new EventRecorder(kube, 'test', silentLog);
  for (let i = 0; i < 3; i++)
    await recorder.record(subject, { type: 'Normal', reason: 'Seen', message: 'again' });
  const recorded = await kube.list(events, { fieldSelector: `involvedObject.uid=${subject.metadata.uid}` });
  expect(recorded.map(({ count }) => count)).toEqual([3]);
});
