import { randomBytes } from 'node:crypto';
import { createClient, type Client } from '@hsm/api/rest/client';
import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { Informer } from '@hsm/runtime/informer';
import type { Kind, KubeObject } from '@hsm/runtime/kube/kind';
import type { Secret } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { readyCondition } from '@hsm/runtime/status';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { inParallel, timed } from './benchmark.ts';

type AnySandbox = Pick<Sandbox, 'kube' | 'parentRef' | 'operators' | 'token'>;

/** Three keys, about 100 bytes in all. */
export const sampleData = () => ({
  username: `user-${randomBytes(6).toString('hex')}`,
  password: randomBytes(18).toString('base64'),
  host: `db-${randomBytes(6).toString('hex')}.example.internal`,
});

const random = (bytes: number) => randomBytes(bytes).toString('base64');
/** Makers of secrets in base64, each with a key named `key`. */
export const shapes: Record<string, () => Record<string, string>> = {
  'one small key': () => ({ key: random(32) }),
  '500 keys': () => ({
    key: random(32),
    ...Object.fromEntries(Array.from({ length: 499 }, (_, index) => [`key-${index}`, random(32)])),
  }),
  '1 MiB': () => ({ key: random(2 ** 20 - 1024) }),
};

export const samplePath = (folder: string, index: number) => `${folder}/app-${index}`;

export function restClient(sandbox: AnySandbox): Client {
  return createClient({ baseUrl: sandbox.operators[0]?.apiUrl ?? '', token: () => sandbox.token });
}

export async function storeSamples(rest: Client, folder: string, count: number): Promise<void> {
  const changes = Array.from({ length: count }, (_, index) => ({
    action: 'replace' as const,
    path: samplePath(folder, index),
    data: sampleData(),
  }));
  const { failed } = await rest.batch(changes);
  if (failed > 0) throw new Error(`${failed} of ${count} secrets were refused`);
}

export function createResource(
  sandbox: AnySandbox,
  namespace: string,
  name: string,
  spec: object,
): Promise<HSMSecret> {
  const resource = { metadata: { namespace, name }, spec: { parentRef: sandbox.parentRef, ...spec } };
  return sandbox.kube.create(hsmSecrets, resource as Pick<HSMSecret, 'spec'> & typeof resource);
}

/** `count` HSMSecrets over `paths` sample paths of `folder`. */
export function createResources(
  sandbox: AnySandbox,
  namespace: string,
  folder: string,
  count: number,
  paths = count,
) {
  return inParallel(count, (index) =>
    createResource(sandbox, namespace, `app-${index}`, { path: samplePath(folder, index % paths) }),
  );
}

/** Watches a namespace, so that a wait ends at the event itself and not at the next poll. */
export async function watchNamespace<T extends KubeObject>(
  sandbox: AnySandbox,
  kind: Kind<T>,
  namespace: string,
  fieldSelector?: string,
) {
  const stop = new AbortController();
  const informer = new Informer(sandbox.kube, kind, silentLog, { namespace, fieldSelector });
  await informer.start(stop.signal);
  return {
    /** Resolves when `count` objects have changed into a state that passes. */
    until(count: number, passes: (object: T) => boolean): Promise<void> {
      const passed = new Set<string>();
      return new Promise((resolve, reject) => {
        const deadline = setTimeout(
          () => reject(new Error(`Only ${passed.size} of ${count} arrived`)),
          600_000,
        ).unref();
        const unsubscribe = informer.onChange((key, object) => {
          if (!object || !passes(object) || passed.add(key).size < count) return;
          clearTimeout(deadline);
          unsubscribe();
          resolve();
        });
      });
    },
    [Symbol.dispose]: () => stop.abort(),
  };
}

/** Milliseconds from the start of `create` until `count` HSMSecrets in the namespace have turned Ready. */
export async function timeUntilReady(
  sandbox: AnySandbox,
  namespace: string,
  count: number,
  create: () => Promise<unknown>,
) {
  using resources = await watchNamespace(sandbox, hsmSecrets, namespace);
  const ready = resources.until(count, (resource) => readyCondition(resource)?.status === 'True');
  return await timed(() => Promise.all([create(), ready]));
}

/** The sum of the samples whose line matches. */
export async function metricTotal(url: string, pattern: RegExp): Promise<number> {
  const lines = (await (await fetch(url)).text()).split('\n').filter((line) => pattern.test(line));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** Rotates one key through the REST API, and waits until a watcher sees it in the Secret. Times count from the request. */
export async function rotateAndWatch(
  rest: Client,
  watcher: Awaited<ReturnType<typeof watchNamespace<Secret>>>,
  path: string,
  secretName: string,
) {
  const { password } = sampleData();
  const seen = watcher.until(
    1,
    ({ metadata, data }) => metadata.name === secretName && data?.password === btoa(password),
  );
  const sent = performance.now();
  const acknowledged = rest.mergeSecret(path, { data: { password } }).then(() => performance.now() - sent);
  await Promise.race([seen, acknowledged.then(() => seen)]);
  return { seenMs: performance.now() - sent, acknowledged };
}
