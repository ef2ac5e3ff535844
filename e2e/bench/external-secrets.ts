import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import type { Kind, KubeObject } from '@hsm/runtime/kube/kind';
import { readyCondition, type StandardStatus } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { ManagedProcess } from '@hsm/testkit/managed-process';
import { LOOPBACK, Ports } from '@hsm/testkit/ports';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import type { Contender } from './contender.ts';
import { sampleData } from './workload.ts';

const kindOf = (kind: string): Kind<KubeObject & { spec?: object; status?: StandardStatus }> => ({
  apiVersion: 'external-secrets.io/v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
});
const [stores, resources, clusterResources] = [
  kindOf('ClusterSecretStore'),
  kindOf('ExternalSecret'),
  kindOf('ClusterExternalSecret'),
];
const STORE = { name: 'memory' };

const specFor = (key: string) => ({
  secretStoreRef: { ...STORE, kind: stores.kind },
  dataFrom: [{ extract: { key } }],
});
const forceSync = () => ({
  metadata: { annotations: { 'external-secrets.io/force-sync': String(performance.now()) } },
});

/** External Secrets Operator, as an administrator, with its webhook provider reading from this process's memory. */
export async function startExternalSecrets(
  binary: string,
  crds: string,
  flags: readonly string[],
): Promise<Contender> {
  await using cleanup = new AsyncDisposableStack();
  const sandbox = cleanup.use(await startSandbox({ replicas: 0, nodes: 0, device: false }));
  const { kube } = sandbox;
  await sandbox.kubectl(['apply', '--server-side', `--filename=${crds}`]);
  await sandbox.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);

  const values = new Map<string, object>();
  const port = await cleanup.adopt(new Ports(), (held) => held.release()).reserve();
  const server = createServer(({ url = '' }, response) =>
    response.end(JSON.stringify(values.get(decodeURIComponent(url.slice(1))))),
  );
  await once(cleanup.use(server.listen(port, LOOPBACK)), 'listening');
  const webhook = { url: `http://${LOOPBACK}:${port}/{{ .remoteRef.key }}`, result: {} };
  await kube.create(stores, { metadata: STORE, spec: { provider: { webhook } } });

  const operator = new ManagedProcess({
    command: binary,
    args: [`--metrics-addr=${LOOPBACK}:0`, `--live-addr=${LOOPBACK}:0`, ...flags],
    env: { KUBECONFIG: sandbox.kubeconfigPath },
    logFile: join(sandbox.dir, 'logs', 'external-secrets.log'),
    probe: () => true,
  });
  cleanup.defer(async () => {
    await operator.kill();
  });
  await operator.start();
  await eventually(async () => readyCondition((await kube.get(stores, STORE)) ?? {})?.status === 'True');

  const running = cleanup.move();
  return {
    sandbox,
    pid: operator.pid,
    kind: resources,
    store(paths) {
      for (const path of paths) values.set(path, sampleData());
      return Promise.resolve();
    },
    create: (metadata, path) => kube.create(resources, { metadata, spec: specFor(path) }),
    share: (name, matchLabels) =>
      kube.create(clusterResources, {
        metadata: { name },
        spec: { namespaceSelectors: [{ matchLabels }], externalSecretSpec: specFor(name) },
      }),
    // It polls, hourly by default, so it is told of the change.
    async rotate(ref, path, data) {
      values.set(path, data);
      const storedAt = performance.now();
      await kube.patch(ref.namespace ? resources : clusterResources, ref, forceSync());
      return storedAt;
    },
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}
