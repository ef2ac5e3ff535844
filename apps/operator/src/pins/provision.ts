import { randomBytes } from 'node:crypto';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { describeError } from '@hsm/runtime/log';
import type { OperatorContext } from '../context.ts';
import { AdminRefusal } from '../fleet/fleet.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import type { Placement } from '../fleet/live-token.ts';
import { approve } from '../fleet/trust.ts';
import { OWN_LABELS } from '../pki/issuer.ts';
import { describeSource, pinTextIn, type Pin, type PinSource } from './pin.ts';

export function soPinSource({ metadata }: HSMDevice): PinSource {
  return { namespace: metadata.namespace, name: `${metadata.name}-so-pin`, key: 'so-pin' };
}

export async function savedSoPin(kube: KubeClient, device: HSMDevice): Promise<string | undefined> {
  const source = soPinSource(device);
  return pinTextIn(await kube.get(secrets, source), source.key);
}

/** The Secret has no owner, so it outlives the HSMDevice, and one that exists is never changed. */
async function ensureSoPin(kube: KubeClient, device: HSMDevice): Promise<string> {
  const source = soPinSource(device);
  const { namespace, name, key } = source;
  const fresh = Buffer.from(randomBytes(8).toString('hex')).toString('base64');
  await kube
    .create(secrets, {
      metadata: { namespace, name, labels: OWN_LABELS },
      immutable: true,
      data: { [key]: fresh },
    })
    .catch((error: unknown) => {
      if (!isKubeError(error, 409)) throw error;
    });
  const soPin = await savedSoPin(kube, device);
  if (!soPin || !/^[0-9a-f]{16}$/i.test(soPin)) {
    throw new AdminRefusal(`An SO PIN is 16 hex digits, and ${describeSource(source)} does not hold one.`);
  }
  return soPin;
}

/** Approves and initialises a token. The agent checks once more that it is blank. */
export async function provisionToken(
  { kube, events }: Pick<OperatorContext, 'kube' | 'events'>,
  { ledger, pins }: LiveFleet,
  { resource }: LiveDevice,
  { session, node, status: { serial } }: Placement,
  pin: Pin,
): Promise<void> {
  const tell = (type: 'Normal' | 'Warning', reason: string, message: string) =>
    events.record(resource, { type, reason, message });
  try {
    const soPin = pins.pin(await ensureSoPin(kube, resource));
    await ledger.update((state) => {
      const record = approve(state, resource, { serial, node }, Date.now());
      record.pins = { rejected: [], accepted: pin.id, soPin: soPin.id };
      record.returnedAt = undefined;
    });
    const { tokenLabel } = resource.spec.pkcs11;
    const request = {
      serial,
      soPin: soPin.value,
      pin: pin.value,
      label: tokenLabel || resource.metadata.name.slice(0, 32),
    };
    await session.change((agent, options) => agent.provision(request, options));
    const saved = `Its SO PIN is in Secret ${keyOf(soPinSource(resource))}; keep a copy outside the cluster.`;
    await tell('Normal', 'Provisioned', `Initialised token ${serial}. ${saved}`);
  } catch (error) {
    await tell('Warning', 'ProvisionFailed', `Could not initialise token ${serial}: ${describeError(error)}`);
    throw error;
  }
}
