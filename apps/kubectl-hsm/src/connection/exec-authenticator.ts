import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { Failure } from '@hsm/terminal/failure';
import { hasTerminal } from '@hsm/terminal/prompts';
import type { Cluster } from '@kubernetes/client-node';

export interface ExecConfig {
  apiVersion?: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: string;
  provideClusterInfo?: boolean;
}

interface Credential {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/**
 * Runs a kubeconfig's credential plugin as kubectl does. client-node's own runner hides the plugin's
 * prompts and sign-in links, and leaves out `KUBERNETES_EXEC_INFO`, without which some plugins fail.
 */
export function execAuthenticator(exec: ExecConfig, cluster: Cluster) {
  let latest: Promise<Credential> | undefined;
  const isExpired = ({ expirationTimestamp = '' }: Credential) =>
    Date.parse(expirationTimestamp) <= Date.now();
  return {
    isAuthProvider: () => true,
    async applyAuthentication(_user: unknown, options: RequestOptions): Promise<void> {
      // Chained, so that parallel requests share one run.
      const renew = () => run(exec, cluster);
      latest = latest?.then((credential) => (isExpired(credential) ? renew() : credential)) ?? renew();
      const { token, clientCertificateData, clientKeyData } = await latest;
      if (token) options.headers = Object.assign({}, options.headers, { Authorization: `Bearer ${token}` });
      if (clientCertificateData) Object.assign(options, { cert: clientCertificateData, key: clientKeyData });
    },
  };
}

async function run(exec: ExecConfig, cluster: Cluster): Promise<Credential> {
  const interactive = hasTerminal() && exec.interactiveMode !== 'Never';
  const clusterInfo = {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'certificate-authority-data': cluster.caData,
  };
  const info = {
    apiVersion: exec.apiVersion,
    kind: 'ExecCredential',
    spec: { interactive, cluster: exec.provideClusterInfo ? clusterInfo : undefined },
  };
  const child = spawn(exec.command, exec.args ?? [], {
    env: {
      ...process.env,
      ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify(info),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const failure = (problem: string) =>
    new Failure('denied', `The kubeconfig's credential plugin, ${exec.command}, ${problem}`);
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch(() => {
    throw failure(`could not be started. ${exec.installHint ?? 'Install it, or put it on your PATH.'}`);
  });
  if (child.exitCode !== 0) throw failure('failed. Sign in to the cluster again.');
  try {
    const { status } = JSON.parse(output) as { status: Credential };
    if (status.token ?? status.clientCertificateData) return status;
  } catch {
    // The parser's error would quote the credential.
  }
  throw failure('printed no credential.');
}
