import { existsSync, readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { Failure } from '@hsm/terminal/failure';
import { fileProblem, readKeyFile } from '@hsm/terminal/read-input';
import { type Cluster, KubeConfig } from '@kubernetes/client-node';
import { parse, YAMLParseError } from 'yaml';
import { execAuthenticator, type ExecConfig } from './exec-authenticator.ts';
import { proxyFromEnv } from './proxy-from-env.ts';

export interface KubeconfigOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
}

interface KubeconfigFile {
  users?:
    | { user?: { tokenFile?: string; exec?: ExecConfig | null; 'auth-provider'?: unknown } | null }[]
    | null;
}

/**
 * Picks the cluster and user that kubectl would. client-node's own merge lets the last file's
 * `current-context` win, where kubectl takes the first, and would send a secret to another cluster.
 */
export function loadKubeconfig(options: KubeconfigOptions): KubeConfig {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const defaults = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const parts = (options.kubeconfig ? [options.kubeconfig] : defaults.filter(existsSync)).map(loadFile);

  const config = new KubeConfig();
  if (parts.length === 0) {
    if (!process.env.KUBERNETES_SERVICE_HOST) {
      throw new Failure('usage', 'No kubeconfig was found. Set KUBECONFIG, or add --kubeconfig FILE.');
    }
    config.loadFromCluster();
    return config;
  }
  // Look-ups take the first entry of a name.
  config.loadFromOptions({
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: options.context ?? parts.map((part) => part.currentContext).find(Boolean),
  });
  const cluster = config.getCurrentCluster();
  if (!cluster) {
    throw new Failure('usage', `The kubeconfig ${whyNoCluster(config)}. See kubectl config get-contexts.`);
  }
  config.clusters = [{ ...cluster, proxyUrl: proxyFor(cluster) }];
  const user = config.getCurrentUser();
  if (user?.exec) {
    config.addAuthenticator(execAuthenticator(user.exec as ExecConfig, cluster));
    config.users = [{ ...user, exec: undefined }];
  }
  const { tokenFile } = (user?.authProvider ?? {}) as { tokenFile?: string };
  if (tokenFile) config.addAuthenticator(tokenFileAuthenticator(tokenFile));
  return config;
}

function whyNoCluster(config: KubeConfig): string {
  const name = config.currentContext;
  if (!name) return 'has no current context';
  const context = config.getContextObject(name);
  if (!context) return `has no usable context "${name}"`;
  return `has no server for "${context.cluster}", the cluster of context "${name}"`;
}

function proxyFor({ name, server, proxyUrl }: Cluster): string | undefined {
  const address = URL.parse(server);
  if (address?.protocol !== 'https:') {
    throw new Failure('usage', `The server of the kubeconfig's cluster "${name}" must start with https://.`);
  }
  const proxy = proxyUrl || proxyFromEnv(address);
  if (!proxy || /^(?:https?|socks5h?):$/.test(URL.parse(proxy)?.protocol ?? '')) return proxy;
  // Not quoted, since it may hold a password.
  throw new Failure(
    'usage',
    `${proxyUrl ? 'proxy-url' : 'HTTPS_PROXY'} is not an http, https or socks5 URL.`,
  );
}

/** Reads the file each time, since such tokens are rotated. */
function tokenFileAuthenticator(file: string) {
  return {
    isAuthProvider: () => true,
    async applyAuthentication(_user: unknown, options: RequestOptions): Promise<void> {
      const token = (await readKeyFile(file, "the kubeconfig's tokenFile")).trim();
      options.headers = Object.assign({}, options.headers, { Authorization: `Bearer ${token}` });
    },
  };
}

function loadFile(file: string): KubeConfig {
  const folder = dirname(resolve(file));
  const config = new KubeConfig();
  try {
    const text = readFileSync(file, 'utf8').replaceAll(/\r\n?/g, '\n');
    const document = (parse(text, { logLevel: 'error', merge: true }) ?? {}) as KubeconfigFile;
    for (const { user } of document.users ?? []) {
      // client-node drops this field, but passes on an auth provider that it does not know.
      if (user?.tokenFile) user['auth-provider'] = { tokenFile: resolve(folder, user.tokenFile) };
      if (user?.exec?.command.includes('/')) user.exec.command = resolve(folder, user.exec.command);
    }
    config.loadFromString(JSON.stringify(document), { onInvalidEntry: 'filter' });
  } catch (error) {
    throw new Failure('usage', `Cannot read the kubeconfig ${file}: ${whyUnreadable(error)}.`);
  }
  config.makePathsAbsolute(folder);
  return config;
}

/** A parser's own message would quote the file, credentials included. */
function whyUnreadable(error: unknown): string {
  if (error instanceof Error && 'syscall' in error) return fileProblem(error);
  const line = error instanceof YAMLParseError ? error.linePos?.[0].line : undefined;
  return line ? `near line ${line} it is malformed` : 'it is malformed';
}
