import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmPools, poolName } from '@hsm/api/resources/hsm-pool';
import type { ObjectRef } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import { startSandbox, type SandboxOptions } from '@hsm/testkit/sandbox/sandbox';
import { modelCard, type CardOptions, type ModelCard } from '@hsm/testkit/tokens/card-model';
import { cardModelModule } from '@hsm/testkit/tokens/card-model-module';
import { createToken, TOKEN_PIN, type SoftToken } from '@hsm/testkit/tokens/soft-token';

interface CardPlan extends CardOptions {
  /** From 0. */
  readonly node?: number;
  readonly pin?: string;
  readonly unplugged?: boolean;
}

/** The ConfigMap in which the operator keeps its record of tokens. */
export const LEDGER = 'hsm-secrets-operator-tokens';

export type CardSandbox = Awaited<ReturnType<typeof startCardSandbox>>;

/** A sandbox in which each test brings its own modelled cards and HSMDevice. */
export async function startCardSandbox(options: SandboxOptions<SoftToken>) {
  const sandbox = await startSandbox({ ...options, device: false });
  const { kube, device, nodes, pinSecret } = sandbox;
  const libraryPath = await cardModelModule();
  const poolRef = { namespace: device.namespace, name: poolName(device.name) };

  const setPin = async (pin: string) => {
    const { namespace, name, key } = pinSecret;
    await kube.apply(secrets, { metadata: { namespace, name }, data: { [key]: btoa(pin) } });
  };
  const pool = async () => (await kube.get(hsmPools, poolRef))?.status;
  const entryOf = async ({ serial }: ModelCard) =>
    (await pool())?.aggregatedDevices?.find(({ serialNumber }) => serialNumber === serial);
  const conditionOf = async (type: string, ref: ObjectRef = device) =>
    (await kube.get(hsmDevices, ref))?.status.conditions?.find((condition) => condition.type === type);
  const removeDevice = async () => {
    await kube.delete(hsmDevices, device);
    await eventually(async () => (await pool()) === undefined);
  };

  /** Takes away every card, and brings these cards instead. */
  async function swapCards<const Plans extends readonly CardPlan[]>(...plans: Plans) {
    await Promise.all(nodes.map(({ agent }) => agent.stop()));
    const root = await mkdtemp(join(sandbox.dir, 'cards-'));
    const folderOf = (node: number) => join(root, String(node));
    const cards: ModelCard[] = [];
    for (const { node = 0, pin, unplugged, ...card } of plans) {
      cards.push(await modelCard(await createToken(folderOf(node), { pin }), card));
      if (unplugged) await cards.at(-1)?.unplug();
    }
    await Promise.all(
      nodes.map(async ({ agent }, node) => {
        let token: SoftToken | undefined = cards.find(({ folder }) => folder === folderOf(node));
        if (!token) await (token = await createToken(folderOf(node))).unplug();
        Object.assign(agent.env, token.env);
        await agent.start();
      }),
    );
    return cards as { [Index in keyof Plans]: ModelCard };
  }

  return {
    ...sandbox,
    libraryPath,
    poolRef,
    ledgerRef: { namespace: sandbox.namespace, name: LEDGER },
    pool,
    entryOf,
    conditionOf,
    setPin,
    removeDevice,
    swapCards,

    async restartOperators(meanwhile?: () => Promise<unknown>) {
      await Promise.all(sandbox.operators.map(({ process }) => process.stop()));
      await meanwhile?.();
      await Promise.all(sandbox.operators.map(({ process }) => process.start()));
      await sandbox.leader();
    },

    /** Also takes away the HSMDevice, and puts the usual PIN back in its Secret. */
    async replaceCards<const Plans extends readonly CardPlan[]>(...plans: Plans) {
      await removeDevice();
      await setPin(TOKEN_PIN);
      return swapCards(...plans);
    },

    applyDevice: ({ pkcs11 = {}, ...spec }: { pkcs11?: object; [field: string]: unknown } = {}) =>
      sandbox.applyDevice({ ...spec, pkcs11: { libraryPath, pinSecret, ...pkcs11 } }),

    api: (replica = 0, deviceName?: string) => restClient(sandbox, { replica, device: deviceName }),

    async readSecret(name: string, key: string): Promise<string> {
      return atob((await kube.get(secrets, { namespace: sandbox.namespace, name }))?.data?.[key] ?? '');
    },

    /** Waits until the pool says this of the card: a health, or any of its fields. */
    expectToken: (card: ModelCard, wanted: string | Record<string, unknown>) =>
      eventually(async () =>
        expect(await entryOf(card)).toMatchObject(typeof wanted === 'string' ? { health: wanted } : wanted),
      ),

    expectCondition: (type: string, reason: string | undefined, ref?: ObjectRef) =>
      eventually(async () => {
        const condition = await conditionOf(type, ref);
        expect(condition ?? {}).toEqual(reason ? expect.objectContaining({ reason }) : {});
        return condition?.message;
      }),
  };
}

/** Waits until the pool's status has these fields. */
export const expectPool = ({ pool }: CardSandbox, wanted: Record<string, unknown>) =>
  eventually(async () => expect(await pool()).toMatchObject(wanted));
