import * as z from 'zod';
import type { Route } from './route.ts';

const deviceQuery = z.strictObject({
  device: z.string().optional().describe('An HSMDevice, as `name` or `namespace/name`.'),
});

/** What Fastify checks a request against, and OpenAPI shows of it. */
export function requestSchema({ url, method, params, query, body }: Route) {
  const querystring = deviceQuery.extend(query?.shape ?? {});
  return {
    ...(params && { params }),
    // A write whose condition is misspelt or misplaced must not go ahead without it.
    ...(url.startsWith('/hsm/') && { querystring: method === 'GET' ? querystring.strip() : querystring }),
    ...(body && { body }),
  };
}
