import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';

const FILES = {
  '': ['index.html', 'text/html; charset=utf-8'],
  'main.js': ['main.js', 'text/javascript; charset=utf-8'],
  'console.css': ['console.css', 'text/css; charset=utf-8'],
  'icon.svg': ['icon.svg', 'image/svg+xml'],
} as const;

/** Serves the built console from `folder`. No part of a request becomes part of a file name. */
export function addConsole(app: FastifyInstance, folder: URL): void {
  for (const url of ['/', '/web']) app.get(url, (_, reply) => reply.redirect('/web/'));
  for (const [url, [file, type]] of Object.entries(FILES)) {
    app.get(`/web/${url}`, async (_, reply) => {
      const content = await readFile(new URL(file, folder));
      return reply.type(type).send(content);
    });
  }
}
