import { isDeepStrictEqual } from 'node:util';
import { hsmDevices, type HSMDevice } from '@hsm/api/resources/hsm-device';
import { DEFAULT_GRACE_PERIOD, hsmPools, poolName, type HSMPool } from '@hsm/api/resources/hsm-pool';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf } from '@hsm/runtime/kube/kind';
import type { RunResult } from '@hsm/runtime/queue';
import { readyCondition, saveStatus, statusFor } from '@hsm/runtime/status';
import type { OperatorContext } from '../../context.ts';
import type { LiveDevice } from '../../fleet/live-device.ts';
import type { LiveFleet } from '../../fleet/live-fleet.ts';
import { isFleeting, stateOf, type Problem } from '../../fleet/problem.ts';
import { lostRecords } from '../../fleet/trust.ts';
import type { Vault } from '../../vault/vault.ts';
import { deviceStatus } from './device-status.ts';
import { logLevelFor, START_UP_MS } from './log-level.ts';
import { poolStatus, tokenNotices } from './pool-status.ts';

/** Writes the status of an HSMDevice, and its HSMPool. */
export class StatusWriter {
  readonly #context: OperatorContext;
  readonly #fleet: LiveFleet;
  readonly #vault: Pick<Vault, 'mirrorReport'>;
  readonly #logged = new WeakMap<LiveDevice, string>();

  constructor(context: OperatorContext, fleet: LiveFleet, vault: Pick<Vault, 'mirrorReport'>) {
    this.#context = context;
    this.#fleet = fleet;
    this.#vault = vault;
  }

  async write(key: string): Promise<RunResult> {
    const resource = this.#fleet.resources.get(key);
    if (!resource || resource.metadata.deletionTimestamp) return;
    const device = this.#fleet.device(key);
    if (!device) return this.#refuse(resource);
    // After a restart the stored status stands until there is something truer to say.
    if (!device.settled && readyCondition(resource)) return;
    const logAgainMs = this.#log(device);
    // The pool goes first, so that whoever waits for the device finds its tokens listed.
    const graceLeftMs = await this.#writePool(device).catch(async (error: unknown) => {
      await this.#save(resource, deviceStatus(resource, device));
      throw error;
    });
    await this.#save(resource, deviceStatus(resource, device));
    const afterMs = Math.min(logAgainMs, graceLeftMs);
    if (afterMs < Infinity) return { afterMs };
  }

  #refuse(resource: HSMDevice): Promise<void> {
    const allowed = this.#context.config.deviceNamespaces.join(', ');
    const problem: Problem = {
      reason: 'NamespaceNotAllowed',
      message: `HSMDevices are honoured only in: ${allowed}. Move this one, or add its namespace to the chart's deviceNamespaces.`,
    };
    return this.#save(resource, statusFor(resource, { state: stateOf(problem), ...problem }));
  }

  async #save(resource: HSMDevice, status: HSMDevice['status']): Promise<void> {
    const { kube, events } = this.#context;
    const saved = await saveStatus(kube, hsmDevices, resource, status);
    if (!saved) return;
    this.#fleet.resources.remember(saved);
    const [before, ready] = [readyCondition(resource), readyCondition(saved)];
    if (!ready || ready.reason === before?.reason || isFleeting(ready.reason)) return;
    const isStalled = status.conditions?.some(({ type }) => type === 'Stalled');
    const type = isStalled || before?.status === 'True' ? 'Warning' : 'Normal';
    await events.record(saved, { type, reason: ready.reason, message: ready.message });
  }

  /** Returns how soon the same problem will deserve a graver line. */
  #log(device: LiveDevice): number {
    const { key, problem } = device;
    const uptimeMs = performance.now();
    const level = logLevelFor(problem, uptimeMs);
    const line = `${level} ${problem?.reason}`;
    if (this.#logged.get(device) !== line) {
      this.#logged.set(device, line);
      const message = problem ? 'No token is available' : 'A token is available';
      this.#context.log[level](message, { device: key, reason: problem?.reason, detail: problem?.message });
    }
    return problem && uptimeMs < START_UP_MS ? START_UP_MS - uptimeMs : Infinity;
  }

  /** Resolves with the time until an absent token's grace period ends. */
  async #writePool(device: LiveDevice): Promise<number> {
    const { kube, events } = this.#context;
    const pool = await this.#ensurePool(device.resource);
    if (!pool || this.#fleet.device(device.key) !== device) return Infinity;
    // Until the ledger has them back, this is the only word on which tokens were approved.
    if (lostRecords(this.#fleet.ledger.value, { resource: device.resource, pool }).length > 0)
      return Infinity;
    const { status, graceLeftMs } = poolStatus(
      pool,
      device,
      this.#vault.mirrorReport(device.key),
      new Date(),
    );
    const saved = await saveStatus(kube, hsmPools, pool, status);
    if (saved) {
      this.#fleet.pools.remember(saved);
      await Promise.all(tokenNotices(pool.status, status).map((notice) => events.record(saved, notice)));
    }
    return graceLeftMs;
  }

  /** `gracePeriod` is the user's to set, and is left alone. */
  async #ensurePool(resource: HSMDevice): Promise<HSMPool | undefined> {
    const { kube } = this.#context;
    const { apiVersion, kind, metadata, spec } = resource;
    const ref = { namespace: metadata.namespace, name: poolName(metadata.name) };
    const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
    const pool = this.#fleet.pools.get(keyOf(ref));
    const isOurs = pool?.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid);
    if (isOurs && isDeepStrictEqual(pool?.spec.mirroring, spec.mirroring)) return pool;
    try {
      const mirroring = { targetNodes: null, primaryNode: null, ...spec.mirroring };
      const written = pool
        ? await kube.patch(hsmPools, ref, {
            metadata: isOurs ? {} : { ownerReferences },
            spec: { mirroring },
          })
        : await kube.create(hsmPools, {
            metadata: { ...ref, ownerReferences },
            spec: { gracePeriod: DEFAULT_GRACE_PERIOD, mirroring: spec.mirroring },
          });
      this.#fleet.pools.remember(written);
      return written;
    } catch (error) {
      // The pool came or went meanwhile, and the watch will bring us back.
      if (!isKubeError(error, 404, 409)) throw error;
      return undefined;
    }
  }
}
