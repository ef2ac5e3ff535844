import { MAX_REQUEST_BYTES } from '@hsm/api/limits';
import { ApiError } from '@hsm/api/rest/api-error';
import { createLog } from '@hsm/runtime/log';
import { registry } from '@hsm/runtime/metrics';
import { Histogram } from '@prometheus-io/client';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Permissions } from './auth/permissions.ts';
import type { User } from './auth/reviews.ts';
import { requestSchema } from './route-schema.ts';
import type { AuditEntry, Route } from './route.ts';
import { API_PREFIX } from './routes/all.ts';
import type { Services } from './services.ts';
import { toApiError } from './to-api-error.ts';

const MAX_ANONYMOUS_BYTES = 64 * 1024;
const MAX_LOGGED_LENGTH = 300;

/** Its own, so that no log level drops an audit line. */
const auditLog = createLog('info');

const durations = new Histogram({
  name: 'hsm_api_request_duration_seconds',
  help: 'How long the REST API took to answer.',
  labelNames: ['route', 'status'],
  registers: [registry],
});

/** What is learnt about a request on its way, for the audit log. */
interface Trail {
  user?: User;
  failure?: ApiError;
  readonly entries: AuditEntry[];
}

type Request = FastifyRequest<{
  Params: { path?: string; key?: string; serial?: string };
  Querystring: { device?: string };
}>;

export function sendError(reply: FastifyReply, { status, code, message }: ApiError): void {
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  void reply.code(status).send({ success: false, error: { code, message } });
}

/** Wraps a route in what every route shares: authentication, the envelope, errors and the audit log. */
export function addRoute(app: FastifyInstance, route: Route, services: Services): void {
  const trails = new WeakMap<FastifyRequest, Trail>();
  const trailOf = (request: FastifyRequest) => {
    const trail = trails.get(request) ?? { entries: [] };
    trails.set(request, trail);
    return trail;
  };

  function run(request: Request, reply: FastifyReply): Promise<unknown> {
    if (route.open) return route.handle(services, request);
    const { user, entries } = trailOf(request);
    if (!user) throw new Error('The request was not authenticated');
    if (request.params.path === '') throw new ApiError('missing_path', "Give the secret's path.");
    if (request.params.key === '') throw new ApiError('missing_key', 'Give the key.');
    const call = {
      ...services,
      permissions: new Permissions(user, services),
      deviceName: request.query.device,
      audit: (entry: AuditEntry) => void entries.push(entry),
      partly: () => void reply.code(206),
    };
    return route.handle(call, request);
  }

  app.route<{ Params: Request['params']; Querystring: Request['query'] }>({
    method: route.method,
    url: API_PREFIX + route.url,
    schema: requestSchema(route),
    bodyLimit: route.open ? MAX_ANONYMOUS_BYTES : MAX_REQUEST_BYTES,
    // Before the body is read, so that a stranger cannot make us parse one.
    async onRequest(request) {
      if (!route.open) trailOf(request).user = await authenticate(request, services);
    },
    async preValidation(request) {
      // A condition sent where nothing reads it must not be passed over.
      if (!route.body && request.body !== undefined) {
        throw new ApiError('invalid_request', 'This route takes no body.');
      }
      request.body ??= {};
    },
    async handler(request, reply) {
      reply.code(route.status ?? 200);
      const data = await run(request, reply);
      return route.bare ? data : { success: true, message: 'OK', data };
    },
    errorHandler(error, request, reply) {
      const failure = toApiError(error, route.codes);
      trailOf(request).failure = failure;
      if (failure.cause) services.log.error('A request failed', { action: route.name, error: failure.cause });
      sendError(reply, failure);
    },
    // Unlike `onResponse`, this runs even if the caller has hung up.
    async onSend(request, reply) {
      durations.observe({ route: route.name, status: reply.statusCode }, reply.elapsedTime / 1000);
      audit(services, route, request, trailOf(request));
    },
  });
}

async function authenticate({ headers }: FastifyRequest, { reviews }: Services): Promise<User> {
  if (!headers.authorization) {
    throw new ApiError('MISSING_AUTH_HEADER', 'Send a Kubernetes token as "Authorization: Bearer TOKEN".');
  }
  const token = /^Bearer (\S+)$/i.exec(headers.authorization)?.[1];
  if (!token) throw new ApiError('INVALID_AUTH_FORMAT', 'The Authorization header must be "Bearer TOKEN".');
  const user = await reviews.identify(token);
  if (!user)
    throw new ApiError('INVALID_TOKEN', 'Kubernetes does not accept that token. It may have expired.');
  return user;
}

function audit({ log }: Services, route: Route, request: Request, { user, failure, entries }: Trail): void {
  const ending = { outcome: failure?.code };
  const endingIsTold = entries.some(({ outcome }) => !failure || outcome === failure.code);
  for (const entry of endingIsTold ? entries : [...entries, ending]) {
    const { path, key, serial, ...rest }: AuditEntry = { ...request.params, ...entry };
    const line = {
      user: user?.username,
      // Ties a token of the shared ServiceAccount to whoever minted it, in the API server's audit log.
      credential: user?.extra?.['authentication.kubernetes.io/credential-id']?.[0],
      from: request.ip,
      action: route.name,
      path: path?.slice(0, MAX_LOGGED_LENGTH),
      key: key?.slice(0, MAX_LOGGED_LENGTH),
      serial: serial?.slice(0, MAX_LOGGED_LENGTH),
      ...rest,
      outcome: rest.outcome ?? 'ok',
    };
    if (route.quiet && failure?.code !== 'forbidden') log.debug('Audit', line);
    else auditLog.info('Audit', line);
  }
}
