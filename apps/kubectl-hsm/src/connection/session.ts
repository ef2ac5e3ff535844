import { text } from 'node:stream/consumers';
import { type Client, createClient } from '@hsm/api/rest/client';
import { KubeClient } from '@hsm/runtime/kube/client';
import { type ObjectRef, refOf } from '@hsm/runtime/kube/kind';
import { note } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import type { KubeConfig } from '@kubernetes/client-node';
import { Credentials } from './credentials.ts';
import { findOperator, type Operator } from './find-operator.ts';
import { type KubeconfigOptions, loadKubeconfig } from './load-kubeconfig.ts';
import { savedAccount } from './saved-account.ts';
import { type Trace, Tunnel, type TunnelRequest } from './tunnel.ts';

export interface ConnectionOptions extends KubeconfigOptions {
  readonly namespace?: string;
  readonly device?: string;
  readonly serviceAccount?: string;
  readonly verbose?: boolean;
}

export interface Session extends Disposable {
  readonly kube: KubeClient;
  readonly operator: Operator;
  readonly credentials: Credentials;
  readonly tunnel: Tunnel;
  readonly client: Client;
}

export function connectToCluster(options: KubeconfigOptions): KubeClient {
  return new KubeClient(loadKubeconfig(options), 'kubectl-hsm');
}

/** Finds the operator. The tunnel opens, and a token is made, with the first request. */
export async function connect(
  options: ConnectionOptions,
  kube = connectToCluster(options),
): Promise<Session> {
  const trace: Trace = (step) =>
    options.verbose && note(`${performance.now().toFixed(0).padStart(5)} ms  ${step}`);
  trace(`Context ${kube.config.currentContext}, at ${kube.config.getCurrentCluster()?.server}`);
  // Before the spinner starts, since a credential plugin may need the terminal.
  await kube.config.applyToHTTPSOptions({});
  const operator = await withProgress('Finding the operator', () => findOperator(kube, options.namespace));
  const account = options.serviceAccount ?? savedAccount(kube.config.currentContext);
  const credentials = new Credentials(kube, operator, account ? accountRef(account, kube.config) : undefined);
  const tunnel = new Tunnel(kube, operator, trace);

  async function exchange(path: string, request: TunnelRequest) {
    const response = await tunnel.send(path, request);
    const body = await text(response);
    trace(`${request.method} ${path} with ${credentials.source}: ${response.statusCode}`);
    return { status: response.statusCode ?? 0, text: () => Promise.resolve(body) };
  }

  const client = createClient({
    baseUrl: '',
    device: options.device,
    token: () => credentials.token(),
    async fetch(path, request) {
      const reply = await exchange(path, request);
      if (reply.status !== 401) return reply;
      credentials.stopUsingOwnToken();
      const authorization = `Bearer ${await credentials.token()}`;
      return exchange(path, { ...request, headers: { ...request.headers, authorization } });
    },
  });
  return { kube, operator, credentials, tunnel, client, [Symbol.dispose]: () => tunnel.destroy() };
}

/** A bare name is in the context's namespace. */
export function accountRef(account: string, config: KubeConfig): Required<ObjectRef> {
  const { name, namespace } = refOf(account);
  return {
    name,
    namespace: namespace || config.getContextObject(config.currentContext)?.namespace || 'default',
  };
}
