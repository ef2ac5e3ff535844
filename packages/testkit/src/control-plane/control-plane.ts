import { randomUUID } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { eventually } from '../eventually.ts';
import { guardedFolder } from '../guards.ts';
import { ManagedProcess } from '../managed-process.ts';
import { LOOPBACK, Ports } from '../ports.ts';
import { type Runner, runnerFor } from '../run-command.ts';
import { AUDIT_POLICY, AuditLog } from './audit-log.ts';
import { type Certificate, createAuthority, type Subject } from './authority.ts';
import { kubeconfig } from './kubeconfig.ts';

export interface ControlPlaneOptions {
  /** Holds the state, and is kept. Without it, a temporary folder is made and removed. */
  dir?: string;
  /** Files or folders to apply first. CRDs belong here: the garbage collector takes 30 s to notice a later one. */
  manifests?: readonly string[];
  /** For a cluster with real kubelets: the address at which they reach it. Every controller then runs. */
  clusterAddress?: string;
}

export interface ControlPlane extends AsyncDisposable {
  dir: string;
  url: string;
  port: number;
  certificate: Certificate;
  /** The administrator's credentials, in three forms. */
  token: string;
  kubeconfigPath: string;
  kubeConfig: KubeConfig;
  kubectl: Runner;
  /** The API server can be stopped, killed and started again on the same port with the same data. */
  apiServer: ManagedProcess;
  etcd: ManagedProcess;
  controllerManager: ManagedProcess;
  audit: AuditLog;
  /** Writes a kubeconfig for another user, and returns its path. */
  writeKubeconfig(name: string, user: KubeconfigUser): Promise<string>;
  stop(): Promise<void>;
}

type KubeconfigUser = ({ token: string } | { certificate: Subject }) & {
  namespace?: string;
  server?: string;
};

const SERVICE_NETWORK = '10.96.0';
const CONTROLLERS_WITHOUT_NODES = 'garbagecollector,namespace,serviceaccount,clusterrole-aggregation';

/** Starts real etcd, kube-apiserver and kube-controller-manager on free loopback ports. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  await using cleanup = new AsyncDisposableStack();
  const dir = options.dir ?? cleanup.use(await guardedFolder()).path;
  const state = join(dir, 'control-plane');
  await mkdir(state, { recursive: true, mode: 0o700 });
  await mkdir(join(dir, 'logs'), { recursive: true });
  const save = async (name: string, content: string) => {
    await writeFile(join(state, name), content, { mode: 0o600 });
    return join(state, name);
  };

  const ports = cleanup.adopt(new Ports(), (held) => held.release());
  const port = await ports.reserve();
  const address = options.clusterAddress ?? LOOPBACK;
  const url = `https://${address}:${port}`;
  const etcdUrl = `http://${LOOPBACK}:${await ports.reserve()}`;
  const peerUrl = `http://${LOOPBACK}:${await ports.reserve()}`;
  const { certificate, issue } = await createAuthority([address, `${SERVICE_NETWORK}.1`]);
  const certFile = await save('tls.crt', certificate.cert);
  const keyFile = await save('tls.key', certificate.key);
  const token = randomUUID();
  const audit = new AuditLog(join(dir, 'audit.log'));

  const writeKubeconfig = async (name: string, { server = url, namespace, ...user }: KubeconfigUser) => {
    const credential = 'token' in user ? user : await issue(user.certificate);
    return save(`${name}.kubeconfig`, kubeconfig({ server, ca: certificate.cert, namespace, credential }));
  };
  const kubeconfigPath = await writeKubeconfig('admin', { token });
  const cache = join(state, 'cache');
  const kubectl = runnerFor('kubectl', { KUBECONFIG: kubeconfigPath, KUBECACHEDIR: cache });

  const answers = (probeUrl: string) => () =>
    new Promise((resolve, reject) => {
      const settings = { agent: false, ca: certificate.cert, headers: { authorization: `Bearer ${token}` } };
      (probeUrl.startsWith('https:') ? https : http)
        .get(probeUrl, settings, (reply) => resolve(reply.resume().statusCode === 200))
        .on('error', reject);
    });
  const manage = (command: string, flags: Record<string, string | number | boolean>, probeUrl: string) =>
    cleanup.adopt(
      new ManagedProcess({
        command,
        args: Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
        logFile: join(dir, 'logs', `${command}.log`),
        probe: answers(probeUrl),
      }),
      async (managed) => {
        await managed.kill();
      },
    );

  const etcd = manage(
    'etcd',
    {
      'data-dir': join(state, 'etcd'),
      'listen-client-urls': etcdUrl,
      'advertise-client-urls': etcdUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      // A lone member still sits out an election timeout before it serves.
      'heartbeat-interval': 50,
      'election-timeout': 250,
    },
    `${etcdUrl}/version`,
  );
  const apiServer = manage(
    'kube-apiserver',
    {
      'etcd-servers': etcdUrl,
      'bind-address': address,
      'advertise-address': address,
      'secure-port': port,
      'endpoint-reconciler-type': options.clusterAddress ? 'lease' : 'none',
      'tls-cert-file': certFile,
      'client-ca-file': certFile,
      'tls-private-key-file': keyFile,
      'token-auth-file': await save('tokens.csv', `${token},admin,admin,system:masters\n`),
      'authorization-mode': 'RBAC',
      'allow-privileged': true,
      // Strict clusters, OpenShift among them, check who may set an owner reference.
      'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
      'kubelet-client-certificate': certFile,
      'kubelet-client-key': keyFile,
      'kubelet-preferred-address-types': 'InternalIP',
      'service-cluster-ip-range': `${SERVICE_NETWORK}.0/24`,
      'service-account-issuer': url,
      'service-account-key-file': keyFile,
      'service-account-signing-key-file': keyFile,
      'audit-policy-file': await save('audit-policy.json', JSON.stringify(AUDIT_POLICY)),
      'audit-log-path': audit.path,
      // Rotation would hide entries from `audit`.
      'audit-log-maxsize': 100_000,
      // Otherwise open watches hold up a graceful stop for a minute.
      'shutdown-send-retry-after': true,
    },
    `${url}/readyz`,
  );
  const controllerManager = manage(
    'kube-controller-manager',
    {
      kubeconfig: kubeconfigPath,
      'secure-port': 0,
      'leader-elect': false,
      controllers: options.clusterAddress ? '*' : CONTROLLERS_WITHOUT_NODES,
      'root-ca-file': certFile,
      'flex-volume-plugin-dir': join(state, 'volume-plugins'),
      'kube-api-qps': 500,
      'kube-api-burst': 1000,
    },
    `${url}/api/v1/namespaces/default/serviceaccounts/default`,
  );

  await etcd.start();
  await apiServer.start();
  if (options.manifests?.length) {
    await kubectl(['apply', '--server-side', ...options.manifests.map((path) => `--filename=${path}`)]);
    await eventually(async () => {
      const established = '{.items[*].status.conditions[?(@.type=="Established")].status}';
      const { stdout } = await kubectl(['get', 'crd', `--output=jsonpath={.items[*].kind}|${established}`]);
      return stdout.match(/CustomResourceDefinition/g)?.length === stdout.match(/True/g)?.length;
    });
    // It dates from before the CRDs, and kubectl does not refresh it to look up a category.
    await rm(cache, { recursive: true, force: true });
  }
  await controllerManager.start();

  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(kubeconfigPath);
  const running = cleanup.move();
  const stop = () => running.disposeAsync();
  return {
    dir,
    url,
    port,
    certificate,
    token,
    kubeconfigPath,
    kubeConfig,
    kubectl,
    apiServer,
    etcd,
    controllerManager,
    audit,
    writeKubeconfig,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
