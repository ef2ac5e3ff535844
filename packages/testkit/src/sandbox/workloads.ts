import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { OPERATOR_NAME, OPERATOR_NAMESPACE, RELEASE } from '../chart.ts';
import type { ControlPlane } from '../control-plane/control-plane.ts';
import type { ManagedProcess } from '../managed-process.ts';
import { LOOPBACK, type Ports } from '../ports.ts';
import type { Programs } from '../repository.ts';
import { ApiLink } from './api-link.ts';
import type { Kubelet } from './kubelet.ts';

/** A SoftHSM token, or anything else that an agent can load and a test can unplug. */
export interface SandboxToken {
  module: string;
  env: NodeJS.ProcessEnv;
  unplug(): Promise<void>;
  plug(): Promise<void>;
}

export interface Host {
  plane: ControlPlane;
  kubelet: Kubelet;
  ports: Ports;
  programs: Programs;
}

export const CONTROL_NODE = 'control-plane';
const RELEASE_LABELS = { 'app.kubernetes.io/name': RELEASE, 'app.kubernetes.io/instance': RELEASE };
const httpUrl = (port: number) => `http://${LOOPBACK}:${port}`;

export interface SandboxNode<Token extends SandboxToken> {
  name: string;
  token: Token;
  agent: ManagedProcess;
  healthPort: number;
  metricsUrl: string;
  tlsDir: string;
  unplug(): Promise<void>;
  plug(): Promise<void>;
}

export async function addNode<Token extends SandboxToken>(
  { plane, kubelet, ports, programs }: Host,
  number: number,
  token: Token,
  env: NodeJS.ProcessEnv = {},
): Promise<SandboxNode<Token>> {
  const name = `node-${number}`;
  const [grpcPort, healthPort] = [await ports.reserve(), await ports.reserve()];
  const [tlsDir, sysfsRoot] = [join(plane.dir, name, 'tls'), join(plane.dir, name, 'sys')];
  for (const folder of [tlsDir, sysfsRoot]) await mkdir(folder, { recursive: true });
  await kubelet.addNode(name, { 'hsm.j5t.io/enabled': 'true' });
  const agent = await kubelet.addPod({
    name: `${RELEASE}-agent-${number}`,
    nodeName: name,
    labels: { ...RELEASE_LABELS, 'app.kubernetes.io/component': 'agent' },
    program: programs['hsm-agent'],
    env: {
      NODE_NAME: name,
      HSM_AGENT_PORT: String(grpcPort),
      HSM_HEALTH_PORT: String(healthPort),
      HSM_TLS_DIR: tlsDir,
      // Empty, so that the agent leaves this machine's own USB devices alone.
      HSM_SYSFS_ROOT: sysfsRoot,
      ...token.env,
      ...env,
    },
    logName: `agent-${number}`,
    ports: { grpc: { port: grpcPort }, health: { port: healthPort } },
    probeUrl: `${httpUrl(healthPort)}/healthz`,
  });
  return {
    name,
    token,
    agent,
    healthPort,
    metricsUrl: `${httpUrl(healthPort)}/metrics`,
    tlsDir,
    unplug: () => token.unplug(),
    plug: () => token.plug(),
  };
}

export interface SandboxOperator {
  podName: string;
  process: ManagedProcess;
  /** The REST API and the console, over plain HTTP. */
  apiUrl: string;
  apiTlsPort: number;
  healthPort: number;
  metricsUrl: string;
  /** Its way to the API server. Only the `breakableLinks` option sends traffic through it. */
  link: ApiLink;
}

export async function addOperator(
  { plane, kubelet, ports, programs }: Host,
  number: number,
  { token, env, breakableLink }: { token: string; env?: NodeJS.ProcessEnv; breakableLink?: boolean },
): Promise<SandboxOperator> {
  const podName = `${OPERATOR_NAME}-${number}`;
  const [apiPort, apiTlsPort] = [await ports.reserve(), await ports.reserve()];
  const [healthPort, metricsPort] = [await ports.reserve(), await ports.reserve()];
  const link = new ApiLink(plane.port);
  const server = breakableLink ? await link.listen(await ports.reserve()) : plane.url;
  const operator = await kubelet.addPod({
    name: podName,
    nodeName: CONTROL_NODE,
    labels: { ...RELEASE_LABELS, 'control-plane': 'controller-manager' },
    program: programs['hsm-operator'],
    env: {
      KUBECONFIG: await plane.writeKubeconfig(podName, { token, server }),
      POD_NAME: podName,
      POD_NAMESPACE: OPERATOR_NAMESPACE,
      OPERATOR_NAME,
      HSM_API_PORT: String(apiPort),
      HSM_API_TLS_PORT: String(apiTlsPort),
      HSM_HEALTH_PORT: String(healthPort),
      HSM_METRICS_PORT: String(metricsPort),
      ...env,
    },
    logName: number === 1 ? 'operator' : `operator-${number}`,
    ports: {
      api: { port: apiPort, containerPort: 8090 },
      metrics: { port: metricsPort, containerPort: 8080 },
    },
    probeUrl: `${httpUrl(healthPort)}/readyz`,
  });
  return {
    podName,
    process: operator,
    apiUrl: httpUrl(apiPort),
    apiTlsPort,
    healthPort,
    metricsUrl: `${httpUrl(metricsPort)}/metrics`,
    link,
  };
}
