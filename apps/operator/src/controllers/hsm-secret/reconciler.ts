import { hsmSecrets, storedPathOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Informer } from '@hsm/runtime/informer';
import { keyOf } from '@hsm/runtime/kube/kind';
import { isStalePlan } from '../../delivery/apply.ts';
import { Checksums } from '../../delivery/checksums.ts';
import { chooseDevice } from '../../delivery/choose-device.ts';
import { isUpToDate, type Reconciler, type Report } from '../../delivery/controller.ts';
import { sourceName } from '../../delivery/delivered-versions.ts';
import type { Services } from '../../delivery/services.ts';
import { claimedDigests } from '../../delivery/target.ts';
import { activeLabels } from '../../delivery/triggers.ts';
import { causeOf, isVerdict, suspended, verdictOnFault, type Verdict } from '../../delivery/verdict.ts';
import { isGrantedByParent } from '../cluster-hsm-secret/children.ts';
import { finalize, isBeingOrphaned, prepareForDeletion } from './clean-up.ts';
import { Outputs } from './outputs.ts';
import { Bursts, restartWorkloads } from './restarts.ts';
import { Sync, verdictWithoutReading, type Pass } from './sync.ts';

const DEFAULT_SYNC_INTERVAL = 30;
const MAX_ATTEMPTS = 4;

export class HsmSecretReconciler implements Reconciler<HSMSecret> {
  readonly kind = hsmSecrets;
  readonly cache: Informer<HSMSecret>;
  readonly #services: Services;
  readonly #bursts = new Bursts();
  readonly #readersOf: Pass['readersOf'];

  constructor(services: Services) {
    this.#services = services;
    this.cache = services.hsmSecrets;
    const servedFrom = this.cache.index(({ status: { source } }) => (source ? [sourceName(source)] : []));
    this.#readersOf = (source) => servedFrom(source).flatMap((key) => this.cache.get(key) ?? []);
  }

  parentOf({ spec }: HSMSecret) {
    return spec.parentRef;
  }

  forget(key: string): void {
    this.#services.fleet.wantRescan(key, undefined);
    this.#bursts.end(key);
  }

  summarize(status: HSMSecret['status'], { state, reason, message }: Verdict): HSMSecret['status'] {
    const summary = { converged: 'InSync', waiting: 'Pending', stalled: 'Error' } as const;
    return {
      ...status,
      syncStatus: reason === 'DeviceStale' || reason === 'Suspended' ? 'OutOfSync' : summary[state],
      lastError: state === 'converged' ? undefined : message,
    };
  }

  async reconcile(resource: HSMSecret): Promise<Report<HSMSecret> | undefined> {
    if (resource.metadata.deletionTimestamp) return finalize(this.#services, resource);
    const services = this.#services;
    const checksums = new Checksums(services.pki.checksumKey, resource.metadata.uid);
    const status = {
      ...resource.status,
      hsmChecksum: checksums.own(resource.status.hsmChecksum),
      secretChecksum: checksums.own(resource.status.secretChecksum),
      deviceSyncStatus: undefined,
      retained: undefined,
    };
    const pass: Pass = { services, resource, checksums, status, notices: [], readersOf: this.#readersOf };

    const verdict = await this.#converge(pass);
    return verdict && { verdict, ...(await this.#restartIfDue(pass)), status, notices: pass.notices };
  }

  /** Tries with the cache, and if that proves stale, with what the API server says. */
  async #converge(pass: Pass): Promise<Verdict | undefined> {
    const { resource, notices, status, checksums } = pass;
    for (let attempt = 1; ; attempt++) {
      try {
        const outputs = await Outputs.gather(this.#services, resource, notices, { fresh: attempt > 1 });
        const verdict = await this.#attempt(pass, outputs);
        const { live } = outputs.secret;
        const claim = outputs.claimOn(outputs.secret);
        status.secretChecksum = live && claim && checksums.ofData(claimedDigests(live, claim));
        return verdict;
      } catch (error) {
        if (isStalePlan(error) && attempt < MAX_ATTEMPTS) continue;
        this.#services.log.error('Could not sync', {
          kind: resource.kind,
          key: keyOf(resource.metadata),
          error,
        });
        return verdictOnFault(error);
      }
    }
  }

  async #attempt(pass: Pass, outputs: Outputs): Promise<Verdict | undefined> {
    const services = this.#services;
    const { resource, status, notices } = pass;
    const { metadata, spec } = resource;
    const labels = activeLabels(services, metadata.namespace);
    if (!labels) return undefined;
    await prepareForDeletion(services, resource, outputs, { isDelivered: false });
    status.retained = spec.deletionPolicy === 'Retain' || undefined;

    const request = {
      namespace: metadata.namespace,
      labels,
      path: storedPathOf(resource),
      write: false,
      named: spec.device,
      used: status.source?.device,
      exempt: isGrantedByParent(services, resource, labels),
    };
    const device = spec.suspend ? suspended : chooseDevice(services.fleet.devices(), services.vault, request);
    const isStalled = isVerdict(device) && device.state === 'stalled';
    const interval = spec.autoSync && !isStalled ? spec.syncInterval || DEFAULT_SYNC_INTERVAL : undefined;
    this.#services.fleet.wantRescan(keyOf(metadata), interval);
    if (isStalled) return device;

    let verdict = verdictWithoutReading(pass, outputs);
    if (verdict) status.deviceSyncStatus = resource.status.deviceSyncStatus;
    else if (isVerdict(device)) return device;
    else if (await isBeingOrphaned(services, resource, outputs)) return undefined;
    else {
      verdict = await new Sync(pass, outputs, device, request).run();
      // While agents are still reporting, what they have said so far is no news.
      if (!device.settled && isUpToDate(resource) && notices.length === 0) return undefined;
    }
    if (verdict.state === 'converged')
      await prepareForDeletion(services, resource, outputs, { isDelivered: true });
    return verdict;
  }

  async #restartIfDue({
    resource,
    status,
    notices,
  }: Pass): Promise<Pick<Report<HSMSecret>, 'next' | 'conditions'>> {
    const key = keyOf(resource.metadata);
    if (status.restartPending && status.hsmChecksum && resource.spec.restart) {
      // New pods could not start without the Secret.
      if (resource.spec.suspend || !status.secretChecksum) return {};
      const afterMs = this.#bursts.delayMs(key, status.hsmChecksum);
      if (afterMs > 0) return { next: { afterMs } };
      try {
        await restartWorkloads(this.#services.kube, resource, status.hsmChecksum, notices);
      } catch (error) {
        const message = `A workload is yet to be restarted, and will be tried again: ${causeOf(error)}`;
        this.#services.log.error('Could not restart a workload', { key, error });
        return {
          next: 'retry',
          conditions: [{ type: 'Restarted', status: 'False', reason: 'RestartFailed', message }],
        };
      }
    }
    status.restartPending = undefined;
    this.#bursts.end(key);
    return {};
  }
}
