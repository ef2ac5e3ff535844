import { randomBytes } from 'node:crypto';
import type { Client } from '@hsm/api/rest/client';
import { clusterHsmSecrets, type ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { Informer } from '@hsm/runtime/informer';
import type { Kind, KubeObject } from '@hsm/runtime/kube/kind';
import type { Secret } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { readyCondition } from '@hsm/runtime/status';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { inParallel, timed } from './benchmark.ts';

type AnySandbox = Pick<Sandbox, 'kube' | 'parentRef'>;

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

export const ALL_NAMESPACES = '';
export const TEAM = { team: 'true' };

export function createTeams(sandbox: Pick<Sandbox, 'createNamespace'>, count: number): Promise<void> {
  return inParallel(count, (index) => sandbox.createNamespace(`team-${index}`, TEAM));
}

export function storeSamples(rest: Client, folder: string, count: number): Promise<void> {
  return storeAt(
    rest,
    Array.from({ length: count }, (_, index) => samplePath(folder, index)),
  );
}

export async function storeAt(rest: Client, paths: readonly string[]): Promise<void> {
  const changes = paths.map((path) => ({ action: 'replace' as const, path, data: sampleData() }));
  const { failed } = await rest.batch(changes);
  if (failed > 0) throw new Error(`${failed} of ${paths.length} secrets were refused`);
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

export function createClusterResource(
  { kube, parentRef }: AnySandbox,
  name: string,
  matchLabels: Record<string, string>,
) {
  const spec = clusterHsmSecrets.spec.parse({
    namespaceSelector: { matchLabels },
    hsmSecretSpec: { parentRef },
  });
  return kube.create(clusterHsmSecrets, { metadata: { name }, spec: spec as ClusterHSMSecret['spec'] });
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
