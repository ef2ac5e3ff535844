import { hsmDevices, type HSMDevice } from '@hsm/api/resources/hsm-device';
import { hsmPools, poolName, type HSMPool } from '@hsm/api/resources/hsm-pool';
import type { IndexChange } from '@hsm/protocol/agent';
import { Informer } from '@hsm/runtime/informer';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf } from '@hsm/runtime/kube/kind';
import { pause } from '@hsm/runtime/pause';
import type { OperatorContext } from '../context.ts';
import { PinStore } from '../pins/pin-store.ts';
import { Agents, type Agent } from './agents.ts';
import type { Fleet, FleetChange } from './fleet.ts';
import { createLedger, recordOf, type Ledger } from './ledger.ts';
import { LiveDevice, type DeviceFacts } from './live-device.ts';
import type { Placement } from './live-token.ts';
import { RescanWishes } from './rescan-wishes.ts';

/** How long a slow agent or login may keep a device from counting as settled. */
const SETTLE_TIMEOUT_MS = 30_000;
const PATIENCE_MS = 20_000;

/** Joins the cluster's resources with the agents' reports. It only looks: the leader's controller acts. */
export class LiveFleet implements Fleet {
  readonly resources: Informer<HSMDevice>;
  readonly pools: Informer<HSMPool>;
  readonly ledger: Ledger;
  readonly pins: PinStore;
  readonly agents: Agents;
  readonly rescan = new RescanWishes();
  readonly #context: OperatorContext;
  readonly #changeListeners: ((change: FleetChange) => void)[] = [];
  readonly #refreshListeners = new Set<() => void>();
  #honoured: readonly HSMDevice[] = [];
  #devices: readonly LiveDevice[] = [];
  #started = false;

  constructor(context: OperatorContext) {
    const { kube, log } = context;
    this.#context = context;
    this.resources = new Informer(kube, hsmDevices, log);
    this.pools = new Informer(kube, hsmPools, log);
    this.ledger = createLedger(context);
    this.pins = new PinStore(context, () => this.#refresh());
    this.agents = new Agents(context, {
      onMembership: () => this.#reassign(),
      onReport: (agent, changes) => this.#refresh(agent, changes),
    });
    this.ledger.onChange(() => this.#refresh());
    this.resources.onChange((_key, resource, previous) => {
      if (intentChanged(resource, previous)) this.#reassign();
    });
    this.pools.onChange((_key, pool, previous) => {
      if (intentChanged(pool, previous)) this.#refresh();
    });
  }

  async start(): Promise<void> {
    const parts = [this.resources, this.pools, this.ledger, this.pins, this.agents];
    await Promise.all(parts.map((part) => part.start(this.#context.signal)));
    this.#started = true;
    this.#reassign();
  }

  devices(): readonly LiveDevice[] {
    return this.#devices;
  }

  device(key: string): LiveDevice | undefined {
    return this.#devices.find((device) => device.key === key);
  }

  poolOf({ metadata }: HSMDevice): HSMPool | undefined {
    return this.pools.get(keyOf({ namespace: metadata.namespace, name: poolName(metadata.name) }));
  }

  onChange(listener: (change: FleetChange) => void): void {
    this.#changeListeners.push(listener);
  }

  /** Calls the listener whenever anything at all may have changed. Returns a function that stops it. */
  onRefresh(listener: () => void): () => void {
    this.#refreshListeners.add(listener);
    return () => void this.#refreshListeners.delete(listener);
  }

  /** Resolves when the condition holds, or after a wait that a caller of the REST API will sit through. */
  async until(condition: () => boolean): Promise<void> {
    if (condition()) return;
    const met = new AbortController();
    const stop = this.onRefresh(() => condition() && met.abort());
    await pause(PATIENCE_MS, AbortSignal.any([met.signal, this.#context.signal]));
    stop();
  }

  wantRescan(requester: string, seconds: number | undefined): void {
    if (this.rescan.set(requester, seconds)) this.#announceRefresh();
  }

  #reassign(): void {
    if (!this.#started) return;
    const { deviceNamespaces } = this.#context.config;
    this.#honoured = [...this.resources.values()]
      .filter(({ metadata }) => deviceNamespaces.includes(metadata.namespace))
      .toSorted((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
    this.agents.assign(this.#honoured);
    this.pins.follow(this.#honoured);
    this.#refresh();
  }

  #refresh(reporter?: Agent, indexChanges: readonly IndexChange[] = []): void {
    if (!this.#started) return;
    const earlier = this.#devices;
    const changes: FleetChange[] = [];
    this.#devices = this.#gatherFacts().map((facts) => {
      const { uid } = facts.resource.metadata;
      const device = earlier.find(({ resource }) => resource.metadata.uid === uid) ?? this.#newDevice(facts);
      if (device.update(facts, Date.now())) {
        changes.push({ device: device.key });
      } else if (!reporter || reporter.serves(device.key)) {
        const paths = indexChanges
          .filter(({ serial }) => device.token(serial)?.available)
          .flatMap(({ updated, removed }) => [...updated.map(({ path }) => path), ...removed]);
        changes.push({ device: device.key, paths });
      }
      return device;
    });
    for (const gone of earlier.filter((device) => !this.#devices.includes(device))) {
      gone.update({ ...gone.facts, placements: [] }, Date.now());
      changes.push({ device: gone.key });
    }
    for (const change of changes) {
      for (const listener of this.#changeListeners) this.#guard(() => listener(change));
    }
    this.#announceRefresh();
  }

  #gatherFacts(): DeviceFacts[] {
    const agents = this.agents.all();
    const seen = agents.flatMap((agent): Placement[] => {
      const { node, session } = agent;
      const served = session?.report.tokens.filter((status) => agent.serves(status.device));
      return session && served ? served.map((status) => ({ node, session, status })) : [];
    });
    // Of two tokens with one serial, every replica must pick the same.
    const chosen = new Set(
      Map.groupBy(seen, ({ status }) => status.serial)
        .entries()
        .map(([serial, rivals]) => {
          const home = recordOf(this.ledger.value, serial)?.node;
          return rivals.find(({ node }) => node === home) ?? rivals[0];
        }),
    );
    return this.#honoured.map((resource) => {
      const key = keyOf(resource.metadata);
      const own = seen.filter(({ status }) => status.device === key);
      return {
        resource,
        pool: this.poolOf(resource),
        pins: this.pins.of(resource),
        agents: agents.filter((agent) => agent.serves(key)),
        placements: own.filter((placement) => chosen.has(placement)),
        duplicates: own.filter((placement) => !chosen.has(placement)),
      };
    });
  }

  #newDevice(facts: DeviceFacts): LiveDevice {
    const device = new LiveDevice(facts, this.ledger);
    setTimeout(() => {
      if (device.settled) return;
      device.settled = true;
      this.#refresh();
    }, SETTLE_TIMEOUT_MS).unref();
    return device;
  }

  #announceRefresh(): void {
    for (const listener of this.#refreshListeners) this.#guard(listener);
  }

  /** A listener's fault must not end the stream of the agent whose report it was told of. */
  #guard(listener: () => void): void {
    try {
      listener();
    } catch (error) {
      this.#context.log.error('A fleet listener failed', { error });
    }
  }
}
