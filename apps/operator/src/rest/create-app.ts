import { ApiError } from '@hsm/api/rest/api-error';
import Fastify, { errorCodes, type FastifyInstance, type FastifyRequest } from 'fastify';
import { validatorCompiler } from 'fastify-type-provider-zod';
import { addRoute, sendError } from './add-route.ts';
import { addConsole } from './console-files.ts';
import { allRoutes } from './routes/all.ts';
import type { Services } from './services.ts';
import { toApiError } from './to-api-error.ts';

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** The REST API and the console, not yet listening. */
export function createApp(services: Services, consoleFolder: URL): FastifyInstance {
  const app = Fastify({
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: 4096 },
    frameworkErrors: (error, _, reply) => sendError(reply, toApiError(error)),
  });
  app.setValidatorCompiler(validatorCompiler);
  // Whatever the type says: `curl -d` calls its JSON a form, and the predecessor took that.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, parseBody);
  app.addHook('onRequest', async (_, reply) => void reply.headers(HEADERS));
  app.setErrorHandler((error, _, reply) => {
    const failure = toApiError(error);
    if (failure.cause) services.log.error('A request failed', { error });
    sendError(reply, failure);
  });
  app.setNotFoundHandler((_, reply) => {
    const message = 'There is no such route. In a secret\'s path, write each "/" as %2F.';
    sendError(reply, new ApiError('route_not_found', message));
  });

  for (const route of allRoutes) addRoute(app, route, services);
  addConsole(app, consoleFolder);
  return app;
}

/** Fastify's own parser would mend bad UTF-8 and refuse a key named `__proto__`. */
async function parseBody(request: FastifyRequest, body: Buffer): Promise<unknown> {
  if (body.length === 0 || request.is404) return undefined;
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(body));
  } catch {
    throw new errorCodes.FST_ERR_CTP_INVALID_JSON_BODY();
  }
}
