import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { registry } from './metrics.ts';

export interface HealthOptions {
  port: number;
  host: string | undefined;
  isReady: () => boolean;
}

/** Serves `/healthz`, `/readyz` and `/metrics`. Liveness asks nothing of the API server or a token: a restart mends neither. */
export async function serveHealth({ port, host, isReady }: HealthOptions): Promise<Server> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/metrics') {
      registry.metrics().then(
        (body) => response.writeHead(200, { 'content-type': registry.contentType }).end(body),
        () => response.writeHead(500).end(),
      );
    } else if (path === '/healthz' || (path === '/readyz' && isReady())) {
      response.end('ok\n');
    } else {
      response.writeHead(path === '/readyz' ? 503 : 404).end();
    }
  });
  await once(server.listen(port, host), 'listening');
  return server;
}
