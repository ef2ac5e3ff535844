import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { statusFor, type Condition, type Outcome } from '@hsm/runtime/status';
import type { LiveDevice } from '../../fleet/live-device.ts';
import { isFleeting, stateOf } from '../../fleet/problem.ts';
import { areComparable, describeSource } from '../../pins/pin.ts';

type Finding = Pick<Condition, 'reason' | 'message'> | undefined;

/** The `TokenStatus.kind` that each `deviceType` stands for. */
const KINDS: Record<HSMDevice['spec']['deviceType'], string | undefined> = {
  PicoHSM: 'pico',
  'pico-hsm': 'pico',
  'SmartCard-HSM': 'smartcard-hsm',
  SmartCardHSM: 'smartcard-hsm',
  Generic: undefined,
};

const approvedTokens = (device: LiveDevice) => device.tokens.filter((token) => token.trust === 'approved');

export function deviceOutcome(device: LiveDevice): Outcome {
  const { problem } = device;
  if (problem) return { state: stateOf(problem), ...problem };
  const approved = approvedTokens(device);
  const available = approved.filter((token) => token.available).length;
  return {
    state: 'converged',
    reason: 'Ready',
    message: `Tokens available: ${available} of ${approved.length}.`,
  };
}

/** Besides Ready, a condition appears, as True, only while it has something to say. */
export function deviceStatus(resource: HSMDevice, device: LiveDevice): HSMDevice['status'] {
  const findings = {
    Degraded: device.problem ? undefined : degradation(device),
    PinOutOfStep: pinOutOfStep(device),
    FieldsIgnored: ignoredFields(device),
  };
  const extra = Object.entries(findings).flatMap(([type, finding]) =>
    finding ? [{ type, status: 'True' as const, reason: finding.reason, message: finding.message }] : [],
  );
  const approved = approvedTokens(device);
  return {
    ...statusFor(resource, deviceOutcome(device), extra),
    totalTokens: approved.length,
    availableTokens: approved.filter((token) => token.available).length,
  };
}

function degradation(device: LiveDevice): Finding {
  const { agents, duplicates } = device.facts;
  const [first] = [
    ...(device.recordProblem ? [device.recordProblem] : []),
    ...device.tokens.filter(({ trust }) => trust !== 'forgotten').flatMap(({ problem }) => problem ?? []),
    ...agents.flatMap((agent) => device.faultsOn(agent)),
    ...duplicates.map(({ node, status }) => ({
      reason: 'DuplicateSerial',
      message: `A second token with serial ${status.serial}, on node ${node}, is not used. Each needs its own.`,
    })),
  ].filter(({ reason }) => !isFleeting(reason));
  return first;
}

/** Open tokens keep working whatever the PIN Secret holds, so a fault in it would show only at the next login. */
function pinOutOfStep(device: LiveDevice): Finding {
  const { source, current, problem, rotation } = device.facts.pins;
  if (problem || !source || !current) return device.problem ? undefined : problem;
  if (rotation) {
    const behind = approvedTokens(device).filter(
      ({ record }) => record?.pins.accepted !== rotation.target.id,
    );
    if (rotation.target.id !== current.id && (rotation.published || behind.length === 0)) {
      const message = `The tokens' PIN is not the one in ${describeSource(source)}. Put it there, and in whatever writes that Secret.`;
      return { reason: 'PinSecretOutdated', message };
    }
    const notes = behind.map(({ serial, record }) => {
      const failure = record?.pins.changeFailed;
      return failure?.pin === rotation.target.id
        ? `Token ${serial} kept its PIN (${failure.message}); run kubectl hsm rotate-pin again.`
        : `Token ${serial} gets the new PIN once it is available.`;
    });
    return behind.length > 0 ? { reason: 'PinRotationPending', message: notes.join(' ') } : undefined;
  }
  const other = device.tokens.find(
    ({ available, status }) =>
      available && status && status.pinId !== current.id && areComparable(status.pinId, current.id),
  );
  return (
    other && {
      reason: 'PinSecretChanged',
      message: `Token ${other.serial} is open with another PIN than the one in ${describeSource(source)}, which gets one try at the next login. Editing the Secret does not change a token's PIN: put the old one back and run kubectl hsm rotate-pin.`,
    }
  );
}

function ignoredFields({ resource: { spec }, facts }: LiveDevice): Finding {
  const { policy, primaryNode, targetNodes = [] } = spec.mirroring;
  const lacksAgent = (node: string) => !facts.agents.some((agent) => agent.node === node);
  const kind = KINDS[spec.deviceType];
  const misfits = facts.placements.filter(({ status }) => kind && status.kind && status.kind !== kind);
  const notes = [
    ...misfits.map(
      ({ status }) =>
        `deviceType is ${spec.deviceType}, but token ${status.serial} is of kind ${status.kind}. To leave it out, narrow spec.discovery.`,
    ),
    spec.discovery?.devicePath?.permissions &&
      'discovery.devicePath.permissions has no effect, since the agent never changes a device node.',
    spec.pkcs11.slotId > 0 &&
      facts.placements.some(({ status }) => status.devicePath) &&
      'pkcs11.slotId has no effect on USB tokens, whose slots vary; select one by discovery.usb[].serialNumber.',
    policy === 'None' &&
      targetNodes.length > 0 &&
      'mirroring.targetNodes has no effect while the policy is None.',
    primaryNode &&
      lacksAgent(primaryNode) &&
      `mirroring.primaryNode names ${primaryNode}, which has no selected agent.`,
    ...targetNodes
      .filter(lacksAgent)
      .map((node) => `mirroring.targetNodes names ${node}, which has no selected agent.`),
  ].filter(Boolean);
  return notes.length > 0 ? { reason: 'NoEffect', message: notes.join(' ') } : undefined;
}
