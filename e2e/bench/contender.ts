import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import type { Kind, KubeObject, ObjectRef } from '@hsm/runtime/kube/kind';
import type { StandardStatus } from '@hsm/runtime/status';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox, type Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { createClusterResource, createResource, storeAt } from './workload.ts';

/** A secrets operator on a cluster of its own. */
export interface Contender extends AsyncDisposable {
  readonly sandbox: Sandbox;
  readonly pid: number | undefined;
  /** The resource that asks for one Secret. */
  readonly kind: Kind<KubeObject & { status?: StandardStatus }>;
  /** Puts a typical secret at each path. */
  store(paths: readonly string[]): Promise<unknown>;
  create(ref: Required<ObjectRef>, path: string): Promise<unknown>;
  /** Delivers the path `name` to each namespace with these labels. */
  share(name: string, labels: Record<string, string>): Promise<unknown>;
  /** `ref` delivers the path. Resolves with the `performance.now()` at which the store had the data. */
  rotate(ref: ObjectRef, path: string, data: Record<string, string>): Promise<number>;
}

export async function startOurs(): Promise<Contender> {
  const sandbox = await startSandbox();
  const rest = restClient(sandbox);
  return {
    sandbox,
    pid: sandbox.operators[0]?.process.pid,
    kind: hsmSecrets,
    store: (paths) => storeAt(rest, paths),
    create: ({ namespace, name }, path) => createResource(sandbox, namespace, name, { path }),
    share: (name, labels) => createClusterResource(sandbox, name, labels),
    rotate: (_ref, path, data) => rest.replaceSecret(path, { data }).then(() => performance.now()),
    [Symbol.asyncDispose]: sandbox.stop,
  };
}
