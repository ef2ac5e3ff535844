import { ApiError } from '@hsm/api/rest/api-error';
import { caller, health } from '@hsm/api/rest/device-schemas';
import { ALL_RIGHTS } from '@hsm/api/rest/rights';
import * as z from 'zod';
import { filterAsync, namedDevices, scopesOf } from '../choose-device.ts';
import { route } from '../route.ts';

const SESSION_MS = 30 * 60 * 1000;

export const sessionRoutes = [
  route({
    name: 'health',
    method: 'GET',
    url: '/health',
    summary: 'Whether any token is available',
    open: true,
    quiet: true,
    response: health,
    async handle({ fleet }) {
      const pools = fleet.devices().map(({ resource, tokens }) => ({
        copying: resource.spec.mirroring.policy !== 'None',
        available: tokens.filter((token) => token.available),
      }));
      const nodes = new Set(pools.flatMap(({ available }) => available.map(({ node }) => node)));
      return {
        status: nodes.size > 0 ? ('healthy' as const) : ('degraded' as const),
        hsm_connected: nodes.size > 0,
        replication_enabled: pools.some(({ copying, available }) => copying && available.length > 1),
        active_nodes: nodes.size,
        timestamp: new Date().toISOString(),
      };
    },
  }),

  route({
    name: 'exchangeToken',
    method: 'POST',
    url: '/auth/token',
    summary: "Check a Kubernetes token and hand it back, for the predecessor's clients",
    open: true,
    bare: true,
    body: z.object({ k8s_token: z.string().min(1) }),
    response: z.object({ token: z.string(), expires_at: z.string(), token_type: z.literal('Bearer') }),
    codes: { malformed: 'INVALID_REQUEST' },
    // A token of our own would need a key on every replica, and would outlive a revoked account.
    async handle({ reviews }, { body: { k8s_token: token } }) {
      if (!(await reviews.identify(token))) {
        throw new ApiError('TOKEN_GENERATION_FAILED', 'Kubernetes does not accept that token.');
      }
      const expiry = Math.min(Date.now() + SESSION_MS, expiryOf(token));
      return { token, expires_at: new Date(expiry).toISOString(), token_type: 'Bearer' as const };
    },
  }),

  route({
    name: 'info',
    method: 'GET',
    url: '/info',
    summary: 'Name the service',
    quiet: true,
    response: z.object({
      service: z.string(),
      version: z.string(),
      mode: z.string(),
      description: z.string(),
    }),
    handle: async () => ({
      service: 'HSM Secrets Operator API',
      version: 'v1alpha1',
      mode: 'proxy',
      description: 'Reads and writes the secrets stored on tokens',
    }),
  }),

  route({
    name: 'whoami',
    method: 'GET',
    url: '/auth/whoami',
    summary: 'Show who the caller is and what they may do',
    response: caller,
    async handle(call) {
      const { permissions } = call;
      const rights = await filterAsync(ALL_RIGHTS, async (right) => {
        if (namedDevices(call).length === 0) return permissions.holdsIn(call.config.namespace, right);
        const held = await filterAsync(namedDevices(call), (device) => permissions.mayUse(device, right));
        return held.length > 0;
      });
      const writable = await scopesOf(call, 'create');
      return {
        user: permissions.user.username,
        groups: permissions.user.groups ?? [],
        rights,
        writable: writable.map(({ device, patterns }) => ({ device: device.key, paths: [...patterns] })),
      };
    },
  }),
];

/** A JWT's `exp` in milliseconds. It only tells a client when to renew, so it needs no verifying. */
function expiryOf(token: string): number {
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  return Number(/"exp":\s*(\d+)/.exec(claims)?.[1] ?? Infinity) * 1000;
}
