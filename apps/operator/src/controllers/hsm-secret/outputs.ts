import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Notice } from '@hsm/runtime/events';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf } from '@hsm/runtime/kube/kind';
import { readyCondition } from '@hsm/runtime/status';
import { apply, noticeOf } from '../../delivery/apply.ts';
import { footprintOf, liveClaims, type Place } from '../../delivery/footprint.ts';
import { isOwnedBy } from '../../delivery/ownership.ts';
import { planDisowning, planRemoval, planWrite, type Desired, type Write } from '../../delivery/plan.ts';
import type { Services } from '../../delivery/services.ts';
import { claimedDigests, claimsOn, type Claim, type Target } from '../../delivery/target.ts';
import type { Verdict } from '../../delivery/verdict.ts';

/** One Secret or ConfigMap of a resource. `live` follows the writes that are made to it. */
interface Output extends Place {
  live: Target | undefined;
}

/** The objects that one resource writes, during one reconcile. */
export class Outputs {
  readonly all: readonly Output[];
  readonly #services: Services;
  readonly #resource: HSMSecret;
  readonly #notices: Notice[];

  /** Uses the cache unless `fresh`. Each write adds to `notices`. */
  static async gather(
    services: Services,
    resource: HSMSecret,
    notices: Notice[],
    { fresh }: { fresh: boolean },
  ) {
    const { metadata, spec, status } = resource;
    const wasInConflict = readyCondition(resource)?.reason === 'SecretConflict';
    // A new Secret is simply created. If the name is taken, that fails and the next attempt is fresh.
    const isNew = spec.creationPolicy === 'Owner' && !status.secretRef && !wasInConflict;
    const look = async ({ kind, name }: Place) => {
      const store = services.stores[kind];
      const ref = { namespace: metadata.namespace, name };
      const cached = fresh ? undefined : store.cached(ref);
      if (cached || (!fresh && isNew && kind === 'Secret')) return cached;
      return store.readTarget(ref, { awaited: kind === 'Secret' && spec.creationPolicy === 'Merge' });
    };
    const all = await Promise.all(
      footprintOf(resource).map(async (place) => ({ ...place, live: await look(place) })),
    );
    return new Outputs(services, resource, all, notices);
  }

  private constructor(services: Services, resource: HSMSecret, all: Output[], notices: Notice[]) {
    this.#services = services;
    this.#resource = resource;
    this.all = all;
    this.#notices = notices;
  }

  get secret(): Output {
    return this.#find('Secret');
  }

  claimOn({ live }: Output): Claim | undefined {
    return claimsOn(live).get(this.#resource.metadata.name);
  }

  plan(desired: Desired): { output: Output; write: Write | Verdict | undefined } {
    const output = this.#find(desired.kind, desired.name);
    return { output, write: planWrite(this.#resource, desired, output.live, this.#rivals(output)) };
  }

  async write(output: Output, write: Write | undefined): Promise<void> {
    if (!write) return;
    const { kube, stores } = this.#services;
    output.live = await apply(kube, stores[output.kind], write, keyOf(this.#resource.metadata));
    this.#notices.push(noticeOf(write));
  }

  /** Takes away what the resource has put there. */
  async remove(output: Output): Promise<void> {
    try {
      await this.write(output, output.live && planRemoval(this.#resource, output.live, this.#rivals(output)));
    } catch (error) {
      // A shared object's type needs the keys, or it is immutable. That will not pass, so it must block nothing.
      if (!isKubeError(error, 422)) throw error;
      const message = `Left keys in ${output.kind} ${output.name}: ${error.message}`;
      this.#notices.push({ type: 'Warning', reason: 'KeysLeft', message });
    }
  }

  /** Keeps garbage collection away from objects, so that they can outlast the resource. */
  async disown(outputs: readonly Output[] = this.all): Promise<void> {
    for (const output of outputs)
      await this.write(output, output.live && planDisowning(this.#resource, output.live));
  }

  /** Whether the resource wrote to an object that has since lost its owner reference, or never had one. */
  isDisowned(output: Output): boolean {
    return !!output.live && !!this.claimOn(output) && !isOwnedBy(this.#resource, output.live);
  }

  /** The ConfigMaps from which only our own keys may go, which garbage collection cannot do. */
  sharedConfigMaps(): Output[] {
    return this.all.filter((output) => {
      const { live, kind } = output;
      if (!live || kind === 'Secret') return false;
      const ours = this.claimOn(output)?.keys ?? [];
      return !isOwnedBy(this.#resource, live) || live.digests.keys().some((key) => !ours.includes(key));
    });
  }

  /** All that we have set on the objects, and the opt-in that lets us. It changes exactly when a repair is due. */
  fingerprint(): unknown {
    const factsOf = (output: Output) => {
      const { live } = output;
      const claim = this.claimOn(output);
      if (!live || !claim) return null;
      const { labels = {}, annotations = {}, ownerReferences = [], deletionTimestamp } = live.metadata;
      return {
        deletionTimestamp,
        type: live.type,
        immutable: claim.immutable && live.immutable,
        optIn: claim.keys && annotations[OPT_IN.merge],
        controller: ownerReferences.find(({ controller }) => controller && !claim.keys)?.uid,
        labels: claim.labels?.map((name) => [name, labels[name]]),
        annotations: claim.annotations?.map((name) => [name, annotations[name]]),
        data: [...claimedDigests(live, claim)].toSorted(([a], [b]) => (a < b ? -1 : 1)),
      };
    };
    return this.all.filter(({ former }) => !former).map(factsOf);
  }

  #rivals({ live }: Output) {
    return liveClaims(this.#services.hsmSecrets, live, this.#resource.metadata.name);
  }

  #find(kind: Output['kind'], name?: string): Output {
    const output = this.all.find((each) => each.kind === kind && (name === undefined || each.name === name));
    if (!output) throw new Error(`${kind} ${name} is not an output of the resource`);
    return output;
  }
}
