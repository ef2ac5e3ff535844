import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// Below the range from which the kernel gives ports to outgoing connections and to `listen(0)`.
const LOWEST = 20_000;
const HIGHEST = 32_000;

/**
 * Hands out free TCP ports that stay ours while their server restarts. Each is claimed by holding the
 * UDP port of the same number: a lock that every process sees, and that the kernel frees when we die.
 */
export class Ports {
  readonly #claims = new DisposableStack();

  async reserve(): Promise<number> {
    for (let attempt = 1; ; attempt++) {
      const port = randomInt(LOWEST, HIGHEST);
      const claim = createSocket('udp4').unref();
      try {
        await once(claim.bind({ port, address: LOOPBACK, exclusive: true }), 'listening');
        const trial = createServer().listen({ port, host: LOOPBACK, exclusive: true });
        await once(trial, 'listening');
        await once(trial.close(), 'close');
        this.#claims.defer(() => claim.close());
        return port;
      } catch (error) {
        claim.close();
        if (attempt === 100) throw new Error('Found no free port on loopback', { cause: error });
      }
    }
  }

  release(): void {
    this.#claims.dispose();
  }
}
