import { randomBytes } from 'node:crypto';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { PinOutcome } from '@hsm/protocol/agent';
import { agentFailure } from '@hsm/protocol/errors';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { describeError } from '@hsm/runtime/log';
import type { OperatorContext } from '../context.ts';
import { wasDeclined } from '../fleet/agent-link.ts';
import { AdminRefusal } from '../fleet/fleet.ts';
import { recordOf, updatePins } from '../fleet/ledger.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import type { Placement } from '../fleet/live-token.ts';
import { approve } from '../fleet/trust.ts';
import { OWN_LABELS } from '../pki/issuer.ts';
import { withReset } from './pin-history.ts';
import { describeSource, pinTextIn, type Pin, type PinSource } from './pin.ts';

type Context = Pick<OperatorContext, 'kube' | 'events'>;

const MAX_LABEL_BYTES = 32;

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
  context: Context,
  fleet: LiveFleet,
  { resource }: LiveDevice,
  { session, node, status: { serial } }: Placement,
  pin: Pin,
): Promise<void> {
  const { ledger, pins } = fleet;
  try {
    const soPin = pins.pin(await ensureSoPin(context.kube, resource));
    await ledger.update((state) => {
      const record = approve(state, resource, { serial, node }, Date.now());
      record.pins = { rejected: [], soPin: soPin.id, provisioning: true };
      record.returnedAt = undefined;
    });
    const label = resource.spec.pkcs11.tokenLabel || resource.metadata.name.slice(0, MAX_LABEL_BYTES);
    const request = { serial, soPin: soPin.value, pin: pin.value, label };
    await session.change((agent, options) => agent.provision(request, options));
  } catch (error) {
    if (wasDeclined(error))
      await updatePins(ledger, serial, (history) => ({ ...history, provisioning: undefined }));
    const message = `Could not initialise token ${serial}: ${describeError(error)}`;
    await context.events.record(resource, { type: 'Warning', reason: 'ProvisionFailed', message });
    throw wasDeclined(error) ? new AdminRefusal(agentFailure(error).message) : error;
  }
  await recordProvisioned(context, fleet, resource, serial, pin);
}

/** Initialising and setting the user PIN are two steps on the card. After a cut, this repeats the second. */
export async function finishProvisioning(
  context: Context,
  fleet: LiveFleet,
  { resource }: LiveDevice,
  { session, status: { serial } }: Placement,
  pin: Pin,
): Promise<void> {
  const soPin = fleet.pins.pin((await savedSoPin(context.kube, resource)) ?? '');
  if (soPin.id !== recordOf(fleet.ledger.value, serial)?.pins.soPin) {
    throw new Error(`The SO PIN that it was given is no longer in ${describeSource(soPinSource(resource))}`);
  }
  const request = { serial, soPin: soPin.value, pin: pin.value };
  const { result } = await session.change((agent, options) => agent.unblock(request, options));
  if (result?.outcome === PinOutcome.ACCEPTED)
    return recordProvisioned(context, fleet, resource, serial, pin);
  // Someone else initialised it meanwhile, so it is a token like any other.
  await updatePins(fleet.ledger, serial, () => ({ rejected: [] }));
}

async function recordProvisioned(
  { events }: Context,
  { ledger }: LiveFleet,
  resource: HSMDevice,
  serial: string,
  pin: Pin,
): Promise<void> {
  await updatePins(ledger, serial, (history) =>
    history.provisioning ? withReset(history, pin.id) : history,
  );
  const message = `Initialised token ${serial}. Its SO PIN is in Secret ${keyOf(soPinSource(resource))}; keep a copy outside the cluster.`;
  await events.record(resource, { type: 'Normal', reason: 'Provisioned', message });
}
