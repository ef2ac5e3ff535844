import type { RequestOptions } from 'node:https';
import { Duplex } from 'node:stream';
import { KubeError } from '@hsm/runtime/kube/error';
import { pathOf } from '@hsm/runtime/kube/kind';
import { type Pod, pods } from '@hsm/runtime/kube/kinds';
import type { KubeConfig } from '@kubernetes/client-node';
import { WebSocket } from 'ws';

const HANDSHAKE_TIMEOUT_MS = 15_000;
const DATA_CHANNEL = 0;
const PORT_BYTES = 2;

/** Opens one TCP connection to a port on a pod's loopback, through the API server. */
export async function portForward(config: KubeConfig, pod: Pod, port: number): Promise<Duplex> {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const path = pathOf(pods, pod.metadata, 'portforward');
  const server = config.getCurrentCluster()?.server.replace(/\/$/, '');
  const socket = new WebSocket(`${server}${path}?ports=${port}`, 'v4.channel.k8s.io', {
    agent: options.agent,
    auth: options.auth,
    headers: options.headers as Record<string, string>,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    perMessageDeflate: false,
  });
  return new Promise((resolve, reject) => {
    socket.on('error', reject).once('open', () => resolve(new ForwardedPort(socket)));
    socket.once('unexpected-response', (_request, { statusCode = 0, statusMessage }) => {
      reject(new KubeError('GET', path, statusCode, { reason: statusMessage }));
      socket.terminate();
    });
  });
}

/** Each message starts with its channel, data or error, and each channel starts with the port's number. */
class ForwardedPort extends Duplex {
  readonly #socket: WebSocket;

  constructor(socket: WebSocket) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    const started = new Set<number | undefined>();
    socket.on('message', (message: Buffer) => {
      const [channel] = message;
      const payload = message.subarray(started.has(channel) ? 1 : 1 + PORT_BYTES);
      started.add(channel);
      if (payload.length === 0) return;
      if (channel !== DATA_CHANNEL) this.destroy(new Error(payload.toString()));
      else if (!this.push(payload)) socket.pause();
    });
    socket.on('error', (error) => this.destroy(error)).on('close', () => this.push(null));
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
    this.#socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.terminate();
    done(error);
  }

  // `http.Agent` calls these on a connection that it keeps. The tunnel is closed explicitly.
  setKeepAlive(): void {}
  setTimeout(): void {}
  ref(): void {}
  unref(): void {}
}
