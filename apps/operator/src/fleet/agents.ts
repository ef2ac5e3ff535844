import { hash } from 'node:crypto';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { matchesSelector } from '@hsm/api/resources/label-selector';
import type { DeviceSettings, IndexChange } from '@hsm/protocol/agent';
import { Informer } from '@hsm/runtime/informer';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf } from '@hsm/runtime/kube/kind';
import { nodes, pods, type KubeNode, type Pod } from '@hsm/runtime/kube/kinds';
import type { OperatorContext } from '../context.ts';
import { AgentLink, type AgentAddress, type AgentSession } from './agent-link.ts';

const DEFAULT_MAX_DEVICES = 10;

/** One agent pod, and the devices that apply to its node. */
export class Agent {
  readonly podName: string;
  readonly node: string;
  readonly #link: AgentLink | undefined;
  settings: readonly Omit<DeviceSettings, 'rescanSeconds'>[] = [];
  /** The same on every replica for the same settings. */
  revision = '';

  constructor(podName: string, node: string, link: AgentLink | undefined) {
    this.podName = podName;
    this.node = node;
    this.#link = link;
  }

  get session(): AgentSession | undefined {
    return this.#link?.session;
  }

  get failure(): string | undefined {
    return this.#link ? this.#link.failure : 'the pod has no IP address, or no port named grpc';
  }

  /** It has finished looking for tokens with the current settings. */
  get reported(): boolean {
    return this.session?.report.revision === this.revision;
  }

  serves(device: string): boolean {
    return this.settings.some(({ name }) => name === device);
  }

  assign(devices: readonly HSMDevice[]): void {
    this.settings = devices.map(settingsOf);
    this.revision = hash('sha256', JSON.stringify(this.settings)).slice(0, 16);
  }
}

function settingsOf({ metadata, spec }: HSMDevice): Omit<DeviceSettings, 'rescanSeconds'> {
  const usbId = (id: string) => id.toLowerCase().replace('0x', '');
  return {
    name: keyOf(metadata),
    libraryPath: spec.pkcs11.libraryPath ?? '',
    slotId: spec.pkcs11.slotId,
    tokenLabel: spec.pkcs11.tokenLabel ?? '',
    usb: (spec.discovery?.usb ?? []).map(({ vendorId, productId, serialNumber = '' }) => ({
      vendorId: usbId(vendorId),
      productId: usbId(productId),
      serialNumber,
    })),
    devicePath: spec.discovery?.devicePath?.path ?? '',
    autoDiscovery: spec.discovery?.autoDiscovery ?? false,
    maxDevices: spec.maxDevices || DEFAULT_MAX_DEVICES,
  };
}

function addressOf({ spec, status }: Pod): AgentAddress | undefined {
  const port = spec?.containers.flatMap(({ ports = [] }) => ports).find(({ name }) => name === 'grpc');
  return status?.podIP && port ? { ip: status.podIP, port: port.containerPort } : undefined;
}

const hasEnded = (pod: Pod) => ['Succeeded', 'Failed'].includes(pod.status?.phase ?? '');

interface AgentListener {
  /** Pods or node labels changed; call `assign`. */
  onMembership(): void;
  onReport(agent: Agent, changes: readonly IndexChange[]): void;
}

/** Follows the agent pods, with a link to each. */
export class Agents {
  readonly #context: OperatorContext;
  readonly #listener: AgentListener;
  readonly #pods: Informer<Pod>;
  readonly #nodes: Informer<KubeNode>;
  readonly #running = new Map<
    string,
    { agent: Agent; link?: AgentLink; identity: string; stop: AbortController }
  >();
  #ordered: readonly Agent[] = [];

  constructor(context: OperatorContext, listener: AgentListener) {
    const { kube, log, config, pki } = context;
    this.#context = context;
    this.#listener = listener;
    this.#pods = new Informer(kube, pods, log, {
      namespace: config.namespace,
      labelSelector: config.agentSelector,
    });
    this.#nodes = new Informer(kube, nodes, log, { metadataOnly: true });
    this.#pods.onChange((key, pod) => this.#follow(key, pod));
    this.#nodes.onChange((_key, node, previous) => {
      if (intentChanged(node, previous)) listener.onMembership();
    });
    pki.onChange(() => {
      for (const { link } of this.#running.values()) link?.checkAuthority();
    });
  }

  async start(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#pods.start(signal), this.#nodes.start(signal)]);
  }

  /** Ordered by node. */
  all(): readonly Agent[] {
    return this.#ordered;
  }

  /** A token goes to the first device that selects it, so the oldest comes first and a newcomer takes none. */
  assign(devices: readonly HSMDevice[]): void {
    const byAge = devices.toSorted((a, b) =>
      a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
    );
    for (const agent of this.all()) {
      const labels = this.#nodes.get(agent.node)?.metadata.labels;
      agent.assign(byAge.filter(({ spec }) => matchesSelector({ matchLabels: spec.nodeSelector }, labels)));
    }
  }

  #follow(key: string, pod: Pod | undefined): void {
    const node = pod && !hasEnded(pod) ? pod.spec?.nodeName : undefined;
    const address = pod && addressOf(pod);
    const identity = JSON.stringify([pod?.metadata.uid, node, address]);
    const running = this.#running.get(key);
    if (running?.identity === identity) return;
    running?.stop.abort();
    this.#running.delete(key);
    if (pod && node) {
      const { pki } = this.#context;
      const link = address && new AgentLink(address, pki, (changes) => this.#report(agent, changes));
      const agent: Agent = new Agent(pod.metadata.name, node, link);
      const stop = new AbortController();
      this.#running.set(key, { agent, link, identity, stop });
      // Shutting down does not end it, so that writes and logins under way can finish.
      void link?.run(stop.signal);
    }
    this.#ordered = [...this.#running.values()]
      .map(({ agent }) => agent)
      .toSorted((a, b) => a.node.localeCompare(b.node) || a.podName.localeCompare(b.podName));
    this.#listener.onMembership();
  }

  #report(agent: Agent, changes: readonly IndexChange[]): void {
    const { podName: pod, node, failure } = agent;
    // Whether this matters is for the HSMDevice's status to say.
    if (failure) this.#context.log.info('An agent is not answering', { pod, node, cause: failure });
    this.#listener.onReport(agent, changes);
  }
}
