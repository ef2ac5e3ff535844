// Each test file loads its own copy of this module, and so has a sandbox of its own.
import type { Client } from '@hsm/api/rest/client';
import { eventually } from '@hsm/testkit/eventually';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect } from '@jest/globals';
import { createUser } from '../../clients/rest-users.ts';
import { decoded } from '../../testing/tenant.ts';

export let sandbox: Sandbox;
export let admin: Awaited<ReturnType<typeof createUser>>;
export let api: Client;
/** In the order of the nodes. */
export let serials: (string | undefined)[];

/** One sandbox for the file, whose tokens hold `legacy` as the predecessor wrote it, and a user with the admin role. */
export function signInAsAdmin({ nodes = 1, replicas = 1 } = {}): void {
  beforeAll(async () => {
    const legacy = { data: { a: 'admin123', b: 'x' }, metadata: { description: 'Old' } };
    sandbox = await startSandbox({ nodes, replicas, prepare: (token) => token.writePlain({ legacy }) });
    admin = await createUser(sandbox, { role: 'admin' });
    ({ api } = admin);
    await tokensAvailable(nodes);
    const tokens = (await api.devices()).devices[0]?.tokens;
    serials = sandbox.nodes.map(({ name }) => tokens?.find(({ node }) => node === name)?.serial);
  });
  afterAll(() => sandbox?.stop());
}

export const clientOf = (replica: number, device?: string) =>
  restClient(sandbox, { replica, token: admin.token, device });

export const textOf = async (...request: Parameters<Client['readSecret']>) =>
  decoded((await api.readSecret(...request)).data);

export const expectAbsent = (path: string) =>
  expect(api.readSecret(path)).rejects.toMatchObject({ code: 'secret_not_found' });

/** Waits until every replica counts this many. */
export async function tokensAvailable(count: number): Promise<void> {
  for (const replica of sandbox.operators.keys()) {
    await eventually(async () => {
      const { devices } = await clientOf(replica).tokenAvailability();
      expect(Object.values(devices).filter(Boolean)).toHaveLength(count);
    });
  }
}
