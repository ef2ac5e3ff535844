import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import type { Duplex } from 'node:stream';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import type { Pod } from '@hsm/runtime/kube/kinds';
import { Failure } from '@hsm/terminal/failure';
import { isPodReady, type Operator, operatorPods, tunnelDenied } from './find-operator.ts';
import { portForward } from './port-forward.ts';

const USUAL_PORT = 8090;
const MAX_CONNECTIONS = 4;
const READ_DEADLINE_MS = 120_000;
/** A pocket token takes minutes over a large batch. */
const WRITE_DEADLINE_MS = 600_000;

export type Trace = (step: string) => void;

export interface TunnelRequest {
  readonly method: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: string | Buffer;
}

/** HTTP to the operator's loopback port. It listens on nothing, so no other local user can use it. */
export class Tunnel extends Agent {
  readonly #kube: KubeClient;
  readonly #operator: Operator;
  readonly #trace: Trace;

  constructor(kube: KubeClient, operator: Operator, trace: Trace) {
    super({ keepAlive: true, maxSockets: MAX_CONNECTIONS });
    this.#kube = kube;
    this.#operator = operator;
    this.#trace = trace;
  }

  send(path: string, { method, headers, body }: TunnelRequest): Promise<IncomingMessage> {
    const signal = AbortSignal.timeout(method === 'GET' ? READ_DEADLINE_MS : WRITE_DEADLINE_MS);
    return new Promise((resolve, reject) => {
      request({ agent: this, path, method, headers, signal }, resolve).on('error', reject).end(body);
    });
  }

  override createConnection(_options: unknown, done?: (error: Error | null, connection: Duplex) => void) {
    const fail = done as (error: unknown) => void;
    this.#connect().then((connection) => done?.(null, connection), fail);
    return undefined;
  }

  /** Any replica serves the API, so each is tried in turn. */
  async #connect(): Promise<Duplex> {
    const { namespace, fullname } = this.#operator;
    const running = (await operatorPods(this.#kube, this.#operator))
      .filter(({ status }) => status?.phase === 'Running')
      .sort((one, other) => Number(isPodReady(other)) - Number(isPodReady(one)));
    let problem = 'none of its pods is running';
    for (const pod of running) {
      this.#trace(`Opening a tunnel to pod ${namespace}/${pod.metadata.name}`);
      try {
        return await portForward(this.#kube.config, pod, apiPort(pod));
      } catch (error) {
        if (isKubeError(error, 403)) throw tunnelDenied(namespace, fullname);
        problem = error instanceof Error ? error.message : problem;
      }
    }
    throw new Failure(
      'unavailable',
      `The operator cannot be reached: ${problem}.\nSee kubectl -n ${namespace} get pods.`,
    );
  }
}

function apiPort({ spec }: Pod): number {
  const ports = spec?.containers.flatMap((container) => container.ports ?? []);
  return ports?.find(({ name }) => name === 'api')?.containerPort ?? USUAL_PORT;
}
