import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { MAX_REQUEST_BYTES } from '@hsm/api/limits';
import type { ErrorCode } from '@hsm/api/rest/api-error';
import type { Session } from '../connection/session.ts';
import { explain } from '../explain.ts';

const HOST = '127.0.0.1';

const randomSecret = () => randomBytes(32).toString('base64url');

/**
 * Serves the console on loopback. A page that shows a one-time code gets a session token, which is
 * swapped here for the user's credentials: those never reach the browser, and other local users get none.
 */
export class ConsoleProxy {
  readonly #session: Pick<Session, 'tunnel' | 'credentials'>;
  readonly #server = createServer((request, response) => {
    this.#handle(request, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else refuse(response, 503, 'no_agents', explain(error).message);
    });
  });
  readonly #sessionToken = randomSecret();
  readonly #codes = new Map<unknown, () => void>();

  constructor(session: Pick<Session, 'tunnel' | 'credentials'>) {
    this.#session = session;
  }

  async listen(port: number): Promise<void> {
    await once(this.#server.listen(port, HOST), 'listening');
  }

  /** An address that signs in one tab, once. */
  newLink(onUse = () => {}): string {
    const code = randomSecret();
    this.#codes.set(code, onUse);
    return `http://${this.#host}/web/#code=${code}`;
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
  }

  get #host(): string {
    return `${HOST}:${(this.#server.address() as AddressInfo).port}`;
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url = '/', headers } = request;
    // Another site could point its own name at this address.
    if (headers.host !== this.#host)
      return refuse(response, 403, 'forbidden', `Use http://${this.#host}/web/.`);
    if (headers['transfer-encoding'] || Number(headers['content-length']) > MAX_REQUEST_BYTES) {
      return refuse(response, 413, 'too_large', 'A request states its length, which is at most 8 MiB.');
    }
    const body = await buffer(request);
    if (method === 'POST' && url === '/web/session') return this.#signIn(body, response);

    const forwarded = { ...headers, connection: 'keep-alive' };
    if (headers.authorization === `Bearer ${this.#sessionToken}`) {
      forwarded.authorization = `Bearer ${await this.#session.credentials.token()}`;
    }
    const reply = await this.#session.tunnel.send(url, { method, headers: forwarded, body });
    await pipeline(reply, response.writeHead(reply.statusCode ?? 502, reply.headers));
  }

  #signIn(body: Buffer, response: ServerResponse): void {
    const code = codeIn(body);
    this.#codes.get(code)?.();
    if (this.#codes.delete(code)) {
      answer(response, 200, { token: this.#sessionToken });
    } else {
      refuse(response, 401, 'INVALID_TOKEN', 'This link was used. kubectl hsm ui has printed another.');
    }
  }
}

function codeIn(body: Buffer): unknown {
  try {
    return (JSON.parse(body.toString()) as { code?: unknown }).code;
  } catch {
    return undefined;
  }
}

function refuse(response: ServerResponse, status: number, code: ErrorCode, message: string): void {
  answer(response, status, { success: false, error: { code, message } });
}

function answer(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json', 'cache-control': 'no-store' });
  response.end(JSON.stringify(body));
}
