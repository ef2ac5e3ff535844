import { existsSync, readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { Failure } from '@hsm/terminal/failure';
import { fileProblem, readKeyFile } from '@hsm/terminal/read-input';
import { KubeConfig } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { execAuthenticator, type ExecConfig } from './exec-authenticator.ts';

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
    const problem = config.currentContext
      ? `no usable context "${config.currentContext}"`
      : 'no current context';
    throw new Failure('usage', `The kubeconfig has ${problem}. See kubectl config get-contexts.`);
  }
  const user = config.getCurrentUser();
  if (user?.exec) {
    config.addAuthenticator(execAuthenticator(user.exec as ExecConfig, cluster));
    config.users = [{ ...user, exec: undefined }];
  }
  const { tokenFile } = (user?.authProvider ?? {}) as { tokenFile?: string };
  if (tokenFile) config.addAuthenticator(tokenFileAuthenticator(tokenFile));
  return config;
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
    const document = (parse(readFileSync(file, 'utf8'), { logLevel: 'error' }) ?? {}) as KubeconfigFile;
    for (const { user } of document.users ?? []) {
      // client-node drops this field, but passes on an auth provider that it does not know.
      if (user?.tokenFile) user['auth-provider'] = { tokenFile: resolve(folder, user.tokenFile) };
      if (user?.exec?.command.includes('/')) user.exec.command = resolve(folder, user.exec.command);
    }
    config.loadFromString(JSON.stringify(document), { onInvalidEntry: 'filter' });
  } catch (error) {
    // A parser's error would quote the file, credentials included.
    const problem = error instanceof Error && 'syscall' in error ? fileProblem(error) : 'it is malformed';
    throw new Failure('usage', `Cannot read the kubeconfig ${file}: ${problem}.`);
  }
  config.makePathsAbsolute(folder);
  return config;
}
