import type { KubeClient } from './kube/client.ts';
import { isKubeError } from './kube/error.ts';
import type { ObjectRef } from './kube/kind.ts';
import { leases, type Lease } from './kube/kinds.ts';
import type { Log } from './log.ts';
import { pause } from './pause.ts';

export interface ElectionOptions {
  kube: Pick<KubeClient, 'get' | 'create' | 'replace'>;
  lease: ObjectRef;
  identity: string;
  log: Log;
}

const LEASE_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;

const microTime = () => new Date().toISOString().replace('Z', '000Z');

/**
 * Waits for the Lease, runs `lead`, and holds the Lease until `lead` has returned, then releases it.
 * Rejects at once if the Lease is lost: the caller must then exit, since another replica may be leading.
 */
export async function leadWhenElected(
  options: ElectionOptions,
  signal: AbortSignal,
  lead: () => Promise<void>,
): Promise<void> {
  const candidate = new Candidate(options);
  let claimedAt: number | undefined;
  while (!signal.aborted && (claimedAt = await candidate.claim()) === undefined)
    await pause(RETRY_MS, signal);
  if (claimedAt === undefined) return;
  options.log.info('Leading', { identity: options.identity });

  const finished = new AbortController();
  const lost = Promise.withResolvers<never>();
  const deadlineAfter = (time: number) =>
    setTimeout(
      () => lost.reject(new Error('Lost the leader Lease')),
      time + RENEW_DEADLINE_MS - performance.now(),
    );
  let deadline = deadlineAfter(claimedAt);
  const renewing = (async () => {
    for (;;) {
      await pause(RETRY_MS, finished.signal);
      if (finished.signal.aborted) return;
      const renewedAt = await candidate.claim();
      if (renewedAt === undefined && !candidate.isOusted) continue;
      clearTimeout(deadline);
      if (!finished.signal.aborted)
        deadline = deadlineAfter(renewedAt ?? performance.now() - RENEW_DEADLINE_MS);
    }
  })();
  try {
    await Promise.race([lead(), lost.promise]);
  } finally {
    finished.abort();
    clearTimeout(deadline);
  }
  await renewing;
  await candidate.release();
}

class Candidate {
  readonly #options: ElectionOptions;
  /** The Lease as last written by us, which saves a read before each renewal. */
  #held: Lease | undefined;
  /** Another's Lease expires by our own clock, counted from when we saw it change. */
  #rival: { revision: string; seenAt: number } | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
  }

  get isOusted(): boolean {
    return this.#rival !== undefined;
  }

  /** Takes or renews the Lease. Resolves with the time from which it is ours. */
  async claim(): Promise<number | undefined> {
    const { kube, lease: ref, identity, log } = this.#options;
    const startedAt = performance.now();
    try {
      const lease = this.#held ?? (await kube.get(leases, ref));
      this.#held = undefined;
      if (lease && !this.#isFree(lease)) return undefined;
      const now = microTime();
      const isRenewal = lease?.spec?.holderIdentity === identity;
      const spec = {
        holderIdentity: identity,
        leaseDurationSeconds: LEASE_SECONDS,
        renewTime: now,
        acquireTime: isRenewal ? lease.spec?.acquireTime : now,
        leaseTransitions: (lease?.spec?.leaseTransitions ?? -1) + (isRenewal ? 0 : 1),
      };
      this.#held = await (lease
        ? kube.replace(leases, { ...lease, spec })
        : kube.create(leases, { metadata: ref, spec }));
      this.#rival = undefined;
      return startedAt;
    } catch (error) {
      if (!isKubeError(error, 409)) log.warn('Could not claim the leader Lease', { error });
      return undefined;
    }
  }

  async release(): Promise<void> {
    const lease = this.#held;
    if (!lease) return;
    await this.#options.kube
      .replace(leases, { ...lease, spec: { ...lease.spec, holderIdentity: '' } })
      .catch((error: unknown) => this.#options.log.warn('Could not release the leader Lease', { error }));
  }

  #isFree({ metadata, spec }: Lease): boolean {
    if (!spec?.holderIdentity || spec.holderIdentity === this.#options.identity) return true;
    if (this.#rival?.revision !== metadata.resourceVersion) {
      this.#rival = { revision: metadata.resourceVersion, seenAt: performance.now() };
    }
    return performance.now() - this.#rival.seenAt >= 1000 * (spec.leaseDurationSeconds ?? LEASE_SECONDS);
  }
}
