import { once } from 'node:events';
import { createServer as createPlainServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { OperatorContext } from '../context.ts';
import { Reviews } from './auth/reviews.ts';
import { createApp } from './create-app.ts';
import type { Services } from './services.ts';

/** The build copies the console here, beside the operator's bundle. */
const CONSOLE_FOLDER = new URL('web/', import.meta.url);

const TIMEOUTS = { requestTimeout: 120_000, keepAliveTimeout: 72_000 };

/** Resolves once it is listening. `close` lets the requests under way finish. */
export async function serveRestApi(
  context: OperatorContext,
  parts: Pick<Services, 'fleet' | 'vault' | 'admin'>,
): Promise<{ close(): Promise<void> }> {
  const { config, kube, pki } = context;
  const app = createApp({ ...context, ...parts, reviews: new Reviews(kube) }, CONSOLE_FOLDER);
  await app.ready();

  const certificate = () => ({ cert: pki.identity().cert, key: pki.identity().key });
  const tls = createTlsServer({ ...TIMEOUTS, ...certificate() }, (...exchange) => app.routing(...exchange));
  pki.onChange(() => tls.setSecureContext(certificate()));
  const plain = createPlainServer(TIMEOUTS, (...exchange) => app.routing(...exchange));
  await Promise.all([
    // Only a port-forward reaches the pod's loopback.
    once(plain.listen(config.api.port, '127.0.0.1'), 'listening'),
    once(tls.listen(config.api.tlsPort, config.bindAddress), 'listening'),
  ]);

  return {
    async close() {
      // A connection that was busy, or never sent a request, would otherwise hold up the exit.
      const deadline = setTimeout(() => [plain, tls].map((server) => server.closeAllConnections()), 5000);
      await Promise.all([plain, tls].map((server) => once(server.close(), 'close')));
      clearTimeout(deadline);
    },
  };
}
