import { keyOf } from '@hsm/runtime/kube/kind';
import { WorkQueue, type RunResult } from '@hsm/runtime/queue';
import type { OperatorContext } from '../../context.ts';
import type { AgentSession } from '../../fleet/agent-link.ts';
import type { LiveFleet } from '../../fleet/live-fleet.ts';
import { reviewTrust } from '../../fleet/trust.ts';
import { advanceRotation } from '../../pins/rotation.ts';
import { TokenKeeper } from '../../pins/token-keeper.ts';
import type { Vault } from '../../vault/vault.ts';
import { StatusWriter } from './status-writer.ts';

/** Every write to a token changes its room, so status follows a little later and in one piece. */
const STATUS_DELAY_MS = 200;

/** The leader's work on devices: it configures agents, approves and opens tokens, and writes status. */
export async function runHsmDeviceController(
  context: OperatorContext,
  fleet: LiveFleet,
  vault: Pick<Vault, 'mirrorReport' | 'onChange'>,
  signal: AbortSignal,
): Promise<void> {
  const { kube, log } = context;
  const keeper = new TokenKeeper(context, fleet);
  const writer = new StatusWriter(context, fleet, vault);
  const configured = new WeakMap<AgentSession, string>();

  async function configure(podName: string): Promise<RunResult> {
    const agent = fleet.agents.all().find((candidate) => candidate.podName === podName);
    if (!agent?.session) return;
    const { session, revision, settings } = agent;
    const rescanSeconds = fleet.rescan.seconds;
    const wanted = `${revision} ${rescanSeconds}`;
    if (configured.get(session) === wanted) return;
    const devices = settings.map((device) => ({ ...device, rescanSeconds }));
    try {
      await session.call((client, options) => client.configure({ revision, devices }, options));
    } catch (error) {
      log.warn('Could not configure an agent', { pod: podName, error });
      return 'retry';
    }
    configured.set(session, wanted);
  }

  const queue = (name: string, run: (key: string) => Promise<RunResult>) =>
    new WorkQueue({ name, log, run, concurrency: context.config.concurrency });
  const queues = {
    agents: queue('agent', configure),
    trust: queue('trust', async () => {
      if (!fleet.ledger.fault)
        await fleet.ledger.update((state) => reviewTrust(state, fleet.devices(), Date.now()));
    }),
    tokens: queue('token', (serial) => keeper.tend(serial)),
    rotations: queue('pin-rotation', async (key) => {
      await fleet.pins.journal.restore();
      await advanceRotation(kube, fleet, key);
    }),
    statuses: queue('hsmdevice', (key) => writer.write(key)),
  };

  let statusTimer: NodeJS.Timeout | undefined;
  function queueStatuses(): void {
    statusTimer ??= setTimeout(() => {
      statusTimer = undefined;
      for (const { metadata } of fleet.resources.values()) queues.statuses.add(keyOf(metadata));
    }, STATUS_DELAY_MS).unref();
  }

  function queueAll(): void {
    for (const { podName } of fleet.agents.all()) queues.agents.add(podName);
    queues.trust.add('ledger');
    for (const { serial } of fleet.devices().flatMap(({ tokens }) => tokens)) queues.tokens.add(serial);
    for (const key of Object.keys(fleet.pins.journal.value.rotations)) queues.rotations.add(key);
    queueStatuses();
  }

  const stop = fleet.onRefresh(queueAll);
  vault.onChange(queueStatuses);
  queueAll();
  await Promise.all(Object.values(queues).map((each) => each.run(signal)));
  stop();
}
