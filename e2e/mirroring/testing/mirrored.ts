import { mkdtemp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { BackupSecret } from '@hsm/api/backup/backup';
import { ageKeysIn, decryptBackup } from '@hsm/api/backup/backup-file';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import type { Kind } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { createAgeKeys } from '@hsm/testkit/age-keys';
import { eventually } from '@hsm/testkit/eventually';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { expect } from '@jest/globals';
import { decoded } from '../../testing/tenant.ts';

export type Values = Record<string, string>;
export type Mirrored = Awaited<ReturnType<typeof drive>>;

/** What a user does to a sandbox of several tokens. Nodes count from 1, and paths double as HSMSecret names. */
export async function drive(sandbox: Sandbox) {
  const { kube, namespace, nodes } = sandbox;
  const replicas = sandbox.operators.map((_, replica) => restClient(sandbox, { replica }));
  const api = replicas[0]!;
  const node = (number: number) => nodes[number - 1]!;
  const overview = async (client = api) => (await client.devices()).devices[0]!;

  const { identity, recipient } = await createAgeKeys();

  const tokens = await eventually(async () => {
    const listed = (await overview()).tokens;
    return listed.length === nodes.length && listed;
  });
  const serial = (number: number) => tokens.find((token) => token.node === node(number).name)!.serial;
  const numberOf = (wanted: string) => nodes.findIndex((_, index) => serial(index + 1) === wanted) + 1;

  /** The nodes whose tokens each replica takes to be available. */
  const available = () =>
    Promise.all(
      replicas.map(async (client) => {
        const seen = (await overview(client)).tokens.filter((token) => token.available);
        return new Set(seen.map((token) => numberOf(token.serial)));
      }),
    );
  const sees = (...numbers: number[]) =>
    eventually(async () => expect(await available()).toEqual(replicas.map(() => new Set(numbers))));

  const status = async (name: string) => (await kube.get(hsmSecrets, { namespace, name }))?.status;
  /** The Kubernetes Secret's values. */
  const delivered = async (name: string) => {
    const secret = await kube.get(secrets, { namespace, name });
    return secret && decoded(secret.data);
  };
  /** Each node's state for the path, in node order. */
  const states = async (path: string) => {
    const { copies } = await api.describeSecret(path);
    return nodes.map(({ name }) => copies.find((copy) => copy.node === name)?.state).join(' ');
  };

  return {
    api,
    replicas,
    node,
    serial,
    numberOf,
    sees,
    mirror: async () => (await overview()).mirror,

    /** Unplugs all others first, so that tokens that are swapped never meet. */
    async plugOnly(...numbers: number[]) {
      for (const [index, each] of nodes.entries()) if (!numbers.includes(index + 1)) await each.unplug();
      await eventually(async () => (await available()).every((seen) => seen.isSubsetOf(new Set(numbers))));
      for (const number of numbers) await node(number).plug();
      await sees(...numbers);
    },

    deliver: (path: string, spec: object = {}) =>
      kube.create(hsmSecrets as Kind<{ spec: object }>, {
        metadata: { namespace, name: path },
        spec: { parentRef: sandbox.parentRef, ...spec },
      }),
    status,
    delivered,
    states,
    served: async (path: string) => decoded((await api.readSecret(path)).data),

    expectDelivered: (path: string, values: Values) =>
      eventually(async () => {
        expect(await status(path)).toMatchObject({ syncStatus: 'InSync' });
        expect(await delivered(path)).toEqual(values);
      }),
    expectReason: (path: string, reason: string) =>
      eventually(async () => {
        const ready = (await status(path))?.conditions?.find(({ type }) => type === 'Ready');
        expect(ready).toMatchObject({ reason });
      }),
    expectStates: (path: string, expected: string) =>
      eventually(async () => expect(await states(path)).toBe(expected)),

    /** Reads a snapshot of an idle token offline, so that the answer owes nothing to agent or operator. */
    async onToken(number: number): Promise<Record<string, Values>> {
      const folder = await mkdtemp(join(sandbox.dir, 'snapshot-'));
      const { env, module, pin } = await createToken(folder, {
        from: join(node(number).token.folder, 'tokens'),
      });
      const file = join(folder, 'backup.age');
      await sandbox.hsmToken(['backup', file, '--recipient', recipient], {
        env: { ...env, HSM_MODULE: module, HSM_PIN: pin },
      });
      const backup = await decryptBackup(await readFile(file), { identities: ageKeysIn(identity) });
      const text = (data: BackupSecret['data']) =>
        Object.fromEntries([...data].map(([key, value]) => [key, Buffer.from(value).toString()]));
      return Object.fromEntries(backup.secrets.map(({ path, data }) => [path, text(data)]));
    },
  };
}
