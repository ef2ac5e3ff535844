import { randomBytes } from 'node:crypto';
import { mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { Informer } from '@hsm/runtime/informer';
import { KubeClient } from '@hsm/runtime/kube/client';
import { type Kind, pathOf } from '@hsm/runtime/kube/kind';
import { leases, namespaces, secrets, serviceAccounts } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { type Manifest, OPERATOR_NAME, OPERATOR_NAMESPACE, RELEASE, renderChart } from '../chart.ts';
import { startControlPlane } from '../control-plane/control-plane.ts';
import { eventually } from '../eventually.ts';
import { Ports } from '../ports.ts';
import { builtPrograms, crdFolder, type Programs } from '../repository.ts';
import { type Runner, runnerFor } from '../run-command.ts';
import { createToken, type SoftToken, TOKEN_PIN } from '../tokens/soft-token.ts';
import { Kubelet } from './kubelet.ts';
import { projectSecret } from './project-secret.ts';
import { lockFolder } from './sandbox-folder.ts';
import { addNode, addOperator, CONTROL_NODE, type SandboxToken } from './workloads.ts';

export interface SandboxOptions<Token extends SandboxToken> {
  /** Holds the state, and is kept. Without it, a temporary folder is made and removed. */
  dir?: string;
  nodes?: number;
  replicas?: number;
  operatorEnv?: NodeJS.ProcessEnv;
  agentEnv?: NodeJS.ProcessEnv;
  /** Makes a node's token in its folder; nodes count from 1. By default, an empty SoftHSM token. */
  token?: (folder: string, node: number) => Promise<Token>;
  /** Fills a token before its agent starts. */
  prepare?: (token: Token, node: number) => unknown;
  /** Fields that replace those of the HSMDevice's spec, or `false` for no HSMDevice. */
  device?: object | false;
  /** Sends each operator's API traffic through its `link`. */
  breakableLinks?: boolean;
  programs?: Programs;
}

export type Sandbox<Token extends SandboxToken = SoftToken> = Awaited<ReturnType<typeof startSandbox<Token>>>;

const DEVICE = { name: 'sandbox', namespace: OPERATOR_NAMESPACE };
const PIN_SECRET = { name: 'sandbox-pin', key: 'pin' };
/** The rest of the chart needs a kubelet. */
const INSTALLED_KINDS =
  /^(Service|ServiceAccount|Deployment|((Cluster)?Role|ValidatingAdmissionPolicy)(Binding)?)$/;

/** Starts a control plane, tokens, and the built operator and agents. Resolves once every token is open. */
export async function startSandbox<Token extends SandboxToken = SoftToken>(
  options: SandboxOptions<Token> = {},
) {
  const { replicas = 1, programs = builtPrograms, operatorEnv } = options;
  await using cleanup = new AsyncDisposableStack();
  const plane = cleanup.use(await startControlPlane({ dir: options.dir, manifests: [crdFolder] }));
  const kube = cleanup.adopt(new KubeClient(plane.kubeConfig, 'sandbox'), (client) => client.close());
  const ports = cleanup.adopt(new Ports(), (held) => held.release());
  const kubelet = cleanup.adopt(new Kubelet(plane, kube), (started) => started.stop());
  const host = { plane, kubelet, ports, programs };

  const createNamespace = async (name = `test-${randomBytes(4).toString('hex')}`, labels = {}) => {
    await kube.create(namespaces, { metadata: { name, labels } });
    return name;
  };
  const serviceAccountToken = async (namespace: string, name: string, audience?: string) => {
    await kube.apply(serviceAccounts, { metadata: { namespace, name } });
    const spec = { audiences: audience ? [audience] : [], expirationSeconds: 365 * 24 * 60 * 60 };
    const path = pathOf(serviceAccounts, { namespace, name }, 'token');
    return (await kube.request<{ status: { token: string } }>('POST', path, { body: { spec } })).status.token;
  };

  await mkdir(lockFolder(plane.dir), { recursive: true });
  await createNamespace(OPERATOR_NAMESPACE);
  const chart = await renderChart({ crds: { install: false } });
  for (const object of chart.filter(({ kind }) => INSTALLED_KINDS.test(kind))) {
    const plural = `${object.kind.toLowerCase().replace(/y$/, 'ie')}s`;
    await kube.create<Manifest>({ ...object, plural }, object);
  }
  // Pods are refused until their ServiceAccount exists.
  await kube.apply(serviceAccounts, { metadata: { namespace: OPERATOR_NAMESPACE, name: 'default' } });
  await kubelet.listen(ports);
  await kubelet.addNode(CONTROL_NODE);

  const softToken = (folder: string): Promise<SandboxToken> =>
    createToken(folder, { lockFolder: lockFolder(plane.dir) });
  const makeToken = options.token ?? (softToken as (folder: string) => Promise<Token>);
  const nodes = await countTo(options.nodes ?? 1, async (number) => {
    const token = await makeToken(join(plane.dir, `node-${number}`), number);
    await options.prepare?.(token, number);
    return addNode(host, number, token, options.agentEnv);
  });
  const token = await serviceAccountToken(OPERATOR_NAMESPACE, RELEASE);
  const operators = await countTo(replicas, async (number) => {
    const settings = { token, env: operatorEnv, breakableLink: options.breakableLinks };
    return cleanup.adopt(await addOperator(host, number, settings), ({ link }) => link.close());
  });

  const agentCertificate = new Informer(kube, secrets, silentLog, {
    namespace: OPERATOR_NAMESPACE,
    fieldSelector: `metadata.name=${RELEASE}-agent-tls`,
  });
  const isProjected = Promise.withResolvers<void>();
  agentCertificate.onChange((_, secret) => {
    if (!secret?.data) return;
    for (const node of nodes) projectSecret(node.tlsDir, secret.data);
    isProjected.resolve();
  });
  await agentCertificate.start(cleanup.adopt(new AbortController(), (watch) => watch.abort()).signal);
  await Promise.all([
    ...operators.map(({ process }) => process.start()),
    ...nodes.map(async ({ agent }) => {
      // An agent that starts without its certificate looks again only seconds later.
      if (replicas > 0) await isProjected.promise;
      await agent.start();
    }),
  ]);

  const logs = async () => {
    const folder = join(plane.dir, 'logs');
    const ours = (await readdir(folder)).filter((name) => /^(operator|agent)/.test(name));
    return (await Promise.all(ours.map((name) => readFile(join(folder, name), 'utf8')))).join('');
  };
  const applyDevice = async (overrides: object = {}) => {
    const spec = {
      deviceType: 'Generic',
      pkcs11: { libraryPath: nodes[0]?.token.module, pinSecret: PIN_SECRET },
      mirroring: { policy: nodes.length > 1 ? 'Active' : 'None' },
      access: [{ paths: ['{namespace}/*'], namespaceSelector: {} }],
      ...overrides,
    };
    await kube.apply(hsmDevices as Kind<{ spec: object }>, { metadata: DEVICE, spec });
  };
  const waitForTokens = async (count = nodes.length) => {
    await eventually(async () => {
      const status = (await kube.get(hsmDevices, DEVICE))?.status;
      if (status?.availableTokens === count) return;
      throw new Error(
        `Expected ${count} open tokens: ${JSON.stringify(status)}\n${(await logs()).slice(-3000)}`,
      );
    });
  };

  await kube.create(secrets, {
    metadata: { name: PIN_SECRET.name, namespace: OPERATOR_NAMESPACE },
    stringData: { [PIN_SECRET.key]: TOKEN_PIN },
  });
  if (options.device !== false) {
    await applyDevice(options.device);
    if (replicas > 0 && nodes.length > 0) await waitForTokens();
  }

  const node = runnerFor(process.execPath, { KUBECONFIG: plane.kubeconfigPath, NODE_OPTIONS: '' });
  const runner =
    (program: keyof Programs): Runner =>
    (args, commandOptions) =>
      node([programs[program], ...args], commandOptions);
  const running = cleanup.move();
  const stop = () => running.disposeAsync();
  return {
    ...plane,
    /** An administrator's client. */
    kube,
    namespace: OPERATOR_NAMESPACE,
    /** For an HSMSecret's spec. */
    parentRef: { name: OPERATOR_NAME, namespace: OPERATOR_NAMESPACE },
    /** The operator's name in the audit log. */
    operatorUser: `system:serviceaccount:${OPERATOR_NAMESPACE}:${RELEASE}`,
    device: DEVICE,
    pinSecret: { ...PIN_SECRET, namespace: OPERATOR_NAMESPACE },
    nodes,
    operators,
    /** Runs the plugin, as the administrator unless `env.KUBECONFIG` says otherwise. */
    hsm: runner('kubectl-hsm'),
    /** Pass a token's `env` to choose it. */
    hsmToken: runner('hsm-token'),
    createNamespace,
    /** Creates the ServiceAccount if need be. */
    serviceAccountToken,
    applyDevice,
    waitForTokens,
    /** All that the operators and agents have printed. */
    logs,
    /** Waits until a running replica holds the Lease. */
    leader: () =>
      eventually(async () => {
        const holders = await kube.list(leases, { namespace: OPERATOR_NAMESPACE });
        const holds = (pod: string) => holders.some(({ spec }) => spec?.holderIdentity?.startsWith(pod));
        return operators.find(({ podName, process }) => process.pid !== undefined && holds(podName)) ?? false;
      }),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

/** One after another, so that a failure leaves nothing half made behind the clean-up's back. */
async function countTo<T>(last: number, make: (number: number) => Promise<T>): Promise<T[]> {
  const made: T[] = [];
  for (let number = 1; number <= last; number++) made.push(await make(number));
  return made;
}
