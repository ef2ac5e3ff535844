import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { KubeClient } from '@hsm/runtime/kube/client';
import type { ObjectRef } from '@hsm/runtime/kube/kind';
import { leases, namespaces, nodes, type Pod, pods, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { OPERATOR_NAMESPACE, RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { builtPrograms, chartFolder, crdFolder } from '@hsm/testkit/repository';
import { type Runner, runCommand } from '@hsm/testkit/run-command';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { expect } from '@jest/globals';
import { DEVICE, PIN_SECRET, TOKEN_NODE_LABEL } from './values.ts';

export const namespace = OPERATOR_NAMESPACE;
export const APP_NAMESPACE = 'hsm-test-app';
export const kube = KubeClient.connect('cluster-test');

/** Pods take their time on a busy machine. */
export const PATIENCE = { timeoutMs: 240_000 };

const inNamespace =
  (command: string, ...leading: string[]): Runner =>
  (args, options) =>
    runCommand(command, [...leading, `--namespace=${namespace}`, ...args], {
      timeoutMs: 330_000,
      ...options,
    });

export const kubectl = inNamespace('kubectl');
export const helm = inNamespace('helm');
export const hsm: Runner = (args, options) =>
  runCommand(process.execPath, [builtPrograms['kubectl-hsm'], ...args], options);

export function installChart(values: object, chart = chartFolder) {
  // A plain --wait would also wait for the HSMDevice, which some tests leave without a token.
  const flags = ['--install', '--wait=legacy', '--timeout=5m', '--values=-'];
  return helm(['upgrade', RELEASE, chart, ...flags], { input: JSON.stringify(values) });
}

/** Makes the namespaces and the PIN Secret, labels two nodes for agents, and returns their names. */
export async function prepareCluster(): Promise<string[]> {
  await cleanCluster();
  const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' };
  for (const name of [namespace, APP_NAMESPACE])
    await kube.create(namespaces, { metadata: { name, labels } });
  await kube.create(secrets, {
    metadata: { namespace, name: PIN_SECRET.name },
    stringData: { [PIN_SECRET.key]: TOKEN_PIN },
  });
  const schedulable = await eventually(async () => {
    const found = (await kube.list(nodes)).filter(({ spec }) => !spec?.taints?.length);
    return found.length >= 2 && found.slice(0, 2).map(({ metadata }) => metadata.name);
  }, PATIENCE);
  await kubectl(['label', 'node', ...schedulable, `${TOKEN_NODE_LABEL}=true`]);
  return schedulable;
}

export async function cleanCluster(): Promise<void> {
  // A finalizer that a failed test left behind would hold up everything below.
  for (const { metadata } of await kube.list(hsmSecrets).catch(() => [])) {
    await kube.patch(hsmSecrets, metadata, { metadata: { finalizers: null } });
  }
  await helm(['uninstall', RELEASE, '--ignore-not-found']);
  await kubectl(['delete', 'pods', '--all', '--grace-period=1', '--wait=false']);
  await kubectl(['delete', '--ignore-not-found', 'namespace', namespace, APP_NAMESPACE]);
  await kubectl(['delete', '--ignore-not-found', '-f', crdFolder]);
  await kubectl(['label', 'node', '--all', `${TOKEN_NODE_LABEL}-`]);
}

const isReady = ({ metadata, status }: Pod) =>
  !metadata.deletionTimestamp &&
  status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

const readyPods = async (labelSelector: string) =>
  (await kube.list(pods, { namespace, labelSelector })).filter(isReady);

export const operatorPods = () => readyPods('control-plane=controller-manager');

export const agentOn = (node: string | undefined) =>
  eventually(async () => {
    const agents = await readyPods('app.kubernetes.io/component=agent');
    return agents.find(({ spec }) => spec?.nodeName === node) ?? false;
  }, PATIENCE);

export const leader = () =>
  eventually(async () => {
    const holder = (await kube.get(leases, { namespace, name: '64b68d60.j5t.io' }))?.spec?.holderIdentity;
    return (await operatorPods()).find(({ metadata }) => holder?.startsWith(metadata.name)) ?? false;
  }, PATIENCE);

export function expectOpenTokens(count: number) {
  return eventually(async () => {
    expect((await kube.get(hsmDevices, { namespace, name: DEVICE }))?.status).toMatchObject({
      availableTokens: count,
    });
  }, PATIENCE);
}

export function expectSecret(name: string, key: string, value: string) {
  return eventually(async () => {
    expect((await kube.get(secrets, { namespace: APP_NAMESPACE, name }))?.data?.[key]).toBe(btoa(value));
  }, PATIENCE);
}

export function expectReady(ref: ObjectRef) {
  return eventually(async () => {
    const resource = (await kube.get(hsmSecrets, ref))!;
    expect(readyCondition(resource)).toMatchObject({
      status: 'True',
      observedGeneration: resource.metadata.generation,
    });
  }, PATIENCE);
}

/** Stores a value through the plugin, as soon as an operator and a token will take it. */
export function store(path: string, key: string, value: string) {
  return eventually(() => hsm(['create', path, `--from-literal=${key}=${value}`]), PATIENCE);
}

/** Runs a pod to its end, and returns what it printed. */
export async function runPod(name: string, container: object, podSpec: object = {}): Promise<string> {
  const metadata = { namespace: APP_NAMESPACE, name };
  const spec = {
    restartPolicy: 'Never',
    containers: [{ name: 'main', imagePullPolicy: 'IfNotPresent', ...container }],
    ...podSpec,
  };
  // The namespace's ServiceAccount may not be there yet.
  await eventually(() => kube.create(pods, { metadata, spec }));
  const phase = await eventually(async () => {
    const found = (await kube.get(pods, metadata))?.status?.phase;
    return (found === 'Succeeded' || found === 'Failed') && found;
  }, PATIENCE);
  const { stdout } = await kubectl(['logs', name, `--namespace=${APP_NAMESPACE}`]);
  if (phase === 'Failed') throw new Error(`Pod ${name} failed:\n${stdout}`);
  return stdout;
}
