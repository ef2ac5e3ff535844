import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import type { SecretMetadata } from '@hsm/api/rest/secret-schemas';
import type { Kind, KubeObject } from '@hsm/runtime/kube/kind';
import { configMaps, events, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition, type StandardStatus } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { metricTotal, readMetrics } from '@hsm/testkit/metrics';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { expect } from '@jest/globals';

type Values = Record<string, string | Buffer>;
type Resource = KubeObject & { status: StandardStatus };
type Watched = Pick<Sandbox, 'audit' | 'leader' | 'operatorUser'>;

/** Starts every value that tests store, so that a leak of any can be searched for. */
const PLANTED = 'hush-hush-';
export const planted = () => PLANTED + randomBytes(6).toString('hex');

/** Every namespace reads under its own name, and one labelled `writer` also writes there. */
export const ACCESS = [
  { paths: ['{namespace}/*'], namespaceSelector: {} },
  { paths: ['{namespace}/*'], namespaceSelector: { matchLabels: { writer: 'true' } }, write: true },
];

/** The metadata by which a Secret or ConfigMap lets the operator do this to it. */
export const optedIn = (to: keyof typeof OPT_IN) => ({ annotations: { [OPT_IN[to]]: 'true' } });

export function encoded(values: Values): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
  );
}

export function decoded(data: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
  );
}

/** A new namespace, and what its user does there. A name stands for the path `NAMESPACE/name` too. */
export async function createTenant(sandbox: Sandbox, labels: Record<string, string> = {}) {
  const { kube, parentRef } = sandbox;
  const namespace = await sandbox.createNamespace(undefined, labels);
  const rest = restClient(sandbox);
  const ref = (name: string) => ({ namespace, name });
  const path = (name: string) => `${namespace}/${name}`;

  /** Waits for the verdict on the resource's present spec. */
  const reaches = <T extends Resource>(
    name: string,
    reason: string,
    kind = hsmSecrets as unknown as Kind<T>,
  ) =>
    eventually(async () => {
      const resource = await kube.get(kind, ref(name));
      const ready = resource && readyCondition(resource);
      expect(ready).toMatchObject({ reason, observedGeneration: resource?.metadata.generation });
      return { ...(resource as T), message: ready?.message };
    });
  const create = (name: string, spec: object = {}, metadata: object = {}, kind: Kind<unknown> = hsmSecrets) =>
    kube.create(kind as Kind<KubeObject & { spec: object }>, {
      metadata: { ...ref(name), ...metadata },
      spec: { parentRef, path: path(name), ...spec },
    });
  const store = (name: string, values: Values, metadata?: SecretMetadata) =>
    rest.replaceSecret(path(name), { binaryData: encoded(values), metadata });
  const data = async (name: string) => {
    const secret = await kube.get(secrets, ref(name));
    return secret && decoded(secret.data);
  };

  return {
    namespace,
    rest,
    ref,
    path,
    store,
    create,
    reaches,
    data,
    stored: async (name: string) => decoded((await rest.readSecret(path(name))).data),
    /** The tokens say that nothing is there, which a fault in reading does not. */
    expectNotStored: (name: string) =>
      expect(rest.readSecret(path(name))).rejects.toMatchObject({ code: 'secret_not_found' }),
    /** Stores values, makes their HSMSecret and waits until it is Ready. */
    async sync(name: string, values: Values, spec: object = {}) {
      await store(name, values);
      await create(name, spec);
      return reaches(name, 'Synced');
    },
    edit: (name: string, spec: object, kind: Kind<unknown> = hsmSecrets) =>
      kube.patch(kind, ref(name), { spec }),
    async remove(name: string, kind: Kind<unknown> = hsmSecrets) {
      await kube.delete(kind, ref(name));
      await eventually(async () => expect(await kube.get(kind, ref(name))).toBeUndefined());
    },
    resource: (name: string) => kube.get(hsmSecrets, ref(name)),
    secret: (name: string) => kube.get(secrets, ref(name)),
    configMap: (name: string) => kube.get(configMaps, ref(name)),
    createSecret: (name: string, values: Values, metadata: object = {}, fields: object = {}) =>
      kube.create(secrets, { metadata: { ...ref(name), ...metadata }, data: encoded(values), ...fields }),
    /** Waits until the Secret holds exactly these values, or with none, until it is gone. */
    holds: (name: string, values: Record<string, string> | undefined) =>
      eventually(async () => expect(await data(name)).toEqual(values)),
    events: async () =>
      (await kube.list(events, { namespace })).map(({ reason, message }) => `${reason}: ${message}`),
    /** What the operator has asked of the API server here since a mark in the audit log. */
    async requests(since: number) {
      const entries = await sandbox.audit.entries({ since, user: sandbox.operatorUser });
      return entries
        .filter(({ objectRef }) => objectRef?.namespace === namespace)
        .map(({ verb, objectRef }) => [verb, objectRef?.resource, objectRef?.subresource].join(' ').trim());
    },
  };
}

/** What the operator writes in the next `ms`, its Lease aside. */
async function writesDuring(sandbox: Watched, ms: number): Promise<string[]> {
  const since = sandbox.audit.mark();
  await sleep(ms);
  // On a busy machine, silence may only mean that the API server or the operator has not had its turn.
  await readMetrics(await sandbox.leader());
  const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
  return writes
    .filter(({ objectRef }) => objectRef?.resource !== 'leases')
    .map(({ requestURI }) => requestURI);
}

/** Waits until the leader has no work queued, and has stopped writing. */
export async function waitForQuiet(sandbox: Watched): Promise<void> {
  await eventually(async () => {
    expect(await metricTotal(await sandbox.leader(), /^hsm_queue_depth/)).toBe(0);
    expect(await writesDuring(sandbox, 400)).toEqual([]);
  });
}

/** Waits for quiet, then checks that it lasts for `ms`. */
export async function expectQuiet(sandbox: Watched, ms = 1000): Promise<void> {
  await waitForQuiet(sandbox);
  expect(await writesDuring(sandbox, ms)).toEqual([]);
}

/** Searches everything that the operator publishes for a planted value, as text or in base64. */
export async function expectNoLeak(sandbox: Sandbox): Promise<void> {
  const { kube, kubectl, operators, nodes, audit } = sandbox;
  const published = [
    await sandbox.logs(),
    (await kubectl(['get', 'hsm,events', '--all-namespaces', '-o', 'json'])).stdout,
    JSON.stringify((await kube.list(secrets)).map(({ metadata }) => metadata)),
    JSON.stringify(await audit.entries({ user: sandbox.operatorUser })),
    ...(await Promise.all([...operators, ...nodes].map(readMetrics))),
  ].join('\n');
  expect(published).toContain('hsm_syncs_total');
  const forms = [PLANTED, Buffer.from(PLANTED).toString('base64').slice(0, 12), 'sha256:'];
  expect(published.split('\n').filter((line) => forms.some((form) => line.includes(form)))).toEqual([]);
}
