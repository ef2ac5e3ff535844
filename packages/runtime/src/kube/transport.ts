import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import type { KubeConfig } from '@kubernetes/client-node';
import { KubeError, parseReply, type FailureStatus } from './error.ts';

export interface RequestOptions {
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  /** How long the connection may stay silent. */
  timeoutMs?: number;
}

const CREDENTIALS_LIFETIME_MS = 10_000;
const MAX_ATTEMPTS = 5;

/**
 * HTTP to the API server, with client-node's configuration and authentication over kept-alive connections.
 * client-node's own transport pays a TLS handshake for every request.
 */
export class Transport {
  readonly #config: KubeConfig;
  readonly #userAgent: string;
  #credentials: { options: Promise<https.RequestOptions>; expires: number } | undefined;
  #pool: { agent: https.Agent; identity: string } | undefined;

  constructor(config: KubeConfig, userAgent: string) {
    this.#config = config;
    this.#userAgent = userAgent;
  }

  /** Resolves with a successful response whose body is unread. */
  async open(method: string, path: string, options: RequestOptions): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.#send(method, path, options);
      const code = response.statusCode ?? 0;
      if (code < 300) return response;
      const body = await text(response);
      if (code === 401) this.#credentials = undefined;
      if (code !== 429 || attempt === MAX_ATTEMPTS) {
        const isJson = response.headers['content-type']?.startsWith('application/json');
        throw new KubeError(method, path, code, isJson ? parseReply<FailureStatus>(body) : {});
      }
      await sleep(1000 * (Number(response.headers['retry-after']) || 1), undefined, {
        signal: options.signal,
      });
    }
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #send(method: string, path: string, options: RequestOptions): Promise<IncomingMessage> {
    const { query, body, contentType = 'application/json', accept = 'application/json', signal } = options;
    const base = await this.#baseOptions();
    const parameters = Object.entries(query ?? {}).flatMap(([name, value]) =>
      value === undefined ? [] : [`${name}=${encodeURIComponent(value)}`],
    );
    const payload = body === undefined ? undefined : JSON.stringify(body);
    return new Promise((resolve, reject) => {
      const request = https.request({
        ...base,
        method,
        path: `${base.path}${path}${parameters.length > 0 ? '?' : ''}${parameters.join('&')}`,
        headers: Object.assign(
          { accept, 'user-agent': this.#userAgent },
          base.headers,
          payload && { 'content-type': contentType, 'content-length': Buffer.byteLength(payload) },
        ),
        timeout: options.timeoutMs ?? 30_000,
        signal,
      });
      request.on('timeout', () =>
        request.destroy(new Error(`${method} ${path}: the API server did not answer`)),
      );
      request.on('response', resolve).on('error', reject).end(payload);
    });
  }

  #baseOptions(): Promise<https.RequestOptions> {
    if (!this.#credentials || this.#credentials.expires < performance.now()) {
      this.#credentials = {
        options: this.#authenticate(),
        expires: performance.now() + CREDENTIALS_LIFETIME_MS,
      };
    }
    return this.#credentials.options;
  }

  async #authenticate(): Promise<https.RequestOptions> {
    const server = this.#config.getCurrentCluster()?.server;
    if (!server?.startsWith('https:'))
      throw new Error('The kubeconfig names no cluster with an https address');
    const options: https.RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    // Connections carry the certificates that they were made with.
    const identity = `${String(options.ca)}${String(options.cert)}`;
    if (this.#pool?.identity !== identity) {
      const agent = Object.assign(options.agent as https.Agent, {
        keepAlive: true,
        keepAliveMsecs: 15_000,
        // Node's own name for a pool spells out the certificates, and is made and hashed twice a request.
        getName: () => server,
      });
      this.#pool = { agent, identity };
    }
    const { hostname, port, path } = urlToHttpOptions(new URL(server));
    return {
      hostname,
      port,
      path: path?.replace(/\/$/, ''),
      auth: options.auth,
      headers: options.headers,
      agent: this.#pool.agent,
    };
  }
}
