import { join } from 'node:path';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { nodes, pods } from '@hsm/runtime/kube/kinds';
import { OPERATOR_NAMESPACE } from '../chart.ts';
import type { ControlPlane } from '../control-plane/control-plane.ts';
import { eventually } from '../eventually.ts';
import { ManagedProcess } from '../managed-process.ts';
import { LOOPBACK, type Ports } from '../ports.ts';
import { servePortForward } from './port-forward-server.ts';

export interface PodSpec {
  name: string;
  nodeName: string;
  labels: Record<string, string>;
  /** The script for Node to run. */
  program: string;
  env: NodeJS.ProcessEnv;
  logName: string;
  /** `containerPort` differs from `port` where clients come only through a port-forward. */
  ports: Record<string, { port: number; containerPort?: number }>;
  probeUrl: string;
}

/** Stands in for every node's kubelet: runs pods as local processes, and keeps their objects true. */
export class Kubelet {
  readonly #plane: ControlPlane;
  readonly #kube: KubeClient;
  readonly #pods = new Map<string, { spec: PodSpec; process: ManagedProcess }>();
  readonly #stopping = new AbortController();
  #port = 0;
  #closeServer = () => {};

  constructor(plane: ControlPlane, kube: KubeClient) {
    this.#plane = plane;
    this.#kube = kube;
  }

  async listen(ports: Ports): Promise<void> {
    this.#port = await ports.reserve();
    this.#closeServer = await servePortForward(this.#port, this.#plane.certificate, (pod, wanted) => {
      const declared = Object.values(this.#pods.get(pod)?.spec.ports ?? {});
      return declared.find(({ port, containerPort = port }) => containerPort === wanted)?.port;
    });
  }

  async addNode(name: string, labels: Record<string, string> = {}): Promise<void> {
    await this.#kube.create(nodes, {
      metadata: { name, labels: { 'kubernetes.io/hostname': name, ...labels } },
      status: {
        addresses: [{ type: 'InternalIP', address: LOOPBACK }],
        daemonEndpoints: { kubeletEndpoint: { Port: this.#port } },
        conditions: [{ type: 'Ready', status: 'True' }],
      },
    });
  }

  /** Creates the Pod object, and returns its process, not yet started. */
  async addPod(spec: PodSpec): Promise<ManagedProcess> {
    const { name, nodeName, labels } = spec;
    const ports = Object.entries(spec.ports).map(([name, { port, containerPort = port }]) => ({
      name,
      containerPort,
    }));
    await this.#kube.create(pods, {
      metadata: { name, namespace: OPERATOR_NAMESPACE, labels },
      // With no grace period, deleting the object does not wait for a kubelet.
      spec: {
        nodeName,
        terminationGracePeriodSeconds: 0,
        containers: [{ name: 'main', image: 'none', ports }],
      },
    });
    const managed = new ManagedProcess({
      command: spec.program,
      env: { NODE_OPTIONS: '', HSM_BIND_ADDRESS: LOOPBACK, ...spec.env },
      logFile: join(this.#plane.dir, 'logs', `${spec.logName}.log`),
      probe: async () => (await fetch(spec.probeUrl, { method: 'HEAD' })).ok,
      report: () => this.#publishStatus(name, managed),
    });
    this.#pods.set(name, { spec, process: managed });
    return managed;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#closeServer();
    await Promise.all(this.#pods.values().map((pod) => pod.process.stop()));
  }

  /** Waits for one attempt. While the API server is away, it goes on trying in the background. */
  async #publishStatus(name: string, managed: ManagedProcess): Promise<void> {
    const { signal } = this.#stopping;
    if (signal.aborted) return;
    const publish = () => {
      const ready = managed.pid !== undefined;
      const status = {
        phase: 'Running',
        podIP: LOOPBACK,
        podIPs: [{ ip: LOOPBACK }],
        conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
        containerStatuses: [{ name: 'main', ready, state: { running: {} } }],
      };
      return this.#kube.patch(
        pods,
        { name, namespace: OPERATOR_NAMESPACE },
        { status },
        { subresource: 'status' },
      );
    };
    await publish().catch(() => void eventually(publish, { signal, timeoutMs: 600_000 }).catch(() => {}));
  }
}
