import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { LOOPBACK } from '../ports.ts';

/** A relay between one process and the API server, which a test can break. */
export class ApiLink {
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (client) => this.#relay(client));
  readonly #target: number;
  #isSilent = false;

  constructor(targetPort: number) {
    this.#target = targetPort;
  }

  /** Resolves with the address to use in place of the API server's. */
  async listen(port: number): Promise<string> {
    await once(this.#server.listen(port, LOOPBACK), 'listening');
    return `https://${LOOPBACK}:${port}`;
  }

  /** Resets every open connection. New ones work, even after `silence`. */
  drop(): void {
    this.#isSilent = false;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Loses all traffic without closing anything, as a partition does, until `drop`. */
  silence(): void {
    this.#isSilent = true;
    for (const socket of this.#sockets) socket.unpipe().resume();
  }

  close(): void {
    this.#server.close();
    this.drop();
  }

  #relay(client: Socket): void {
    this.#track(client);
    if (this.#isSilent) {
      client.resume();
      return;
    }
    const server = this.#track(connect({ port: this.#target, host: LOOPBACK, noDelay: true }));
    client.on('error', () => server.destroy()).pipe(server);
    server.on('error', () => client.destroy()).pipe(client);
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
  }
}
