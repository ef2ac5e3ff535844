import { diffKeys } from '@hsm/api/backup/diff-keys';
import { hsmPushSecrets, type HSMPushSecret } from '@hsm/api/resources/hsm-push-secret';
import { secretNameOf, storedPathOf } from '@hsm/api/resources/hsm-secret';
import type { Informer } from '@hsm/runtime/informer';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf } from '@hsm/runtime/kube/kind';
import { timestamp } from '@hsm/runtime/status';
import { describeChanges } from '../../delivery/apply.ts';
import {
  chooseDevice,
  everyTokenAnswered,
  notEveryTokenAnswered,
  staleVerdict,
  verdictOnMiss,
  verdictOnRefusal,
} from '../../delivery/choose-device.ts';
import { Controller, isUpToDate, type Reconciler, type Report } from '../../delivery/controller.ts';
import { hasFinalizer, setFinalizer } from '../../delivery/finalizer.ts';
import { liveClaims } from '../../delivery/footprint.ts';
import type { Services } from '../../delivery/services.ts';
import { targetOf } from '../../delivery/target.ts';
import { activeLabels, followPaths } from '../../delivery/triggers.ts';
import { isVerdict, suspended, verdict, type Verdict } from '../../delivery/verdict.ts';
import type { Device } from '../../fleet/fleet.ts';
import type { SecretInfo } from '../../vault/vault.ts';
import { isOlder } from '../../vault/version-tag.ts';
import { offerOf, planPush, pusherOf } from './decide.ts';

const sourceOf = (resource: HSMPushSecret) => ({
  namespace: resource.metadata.namespace,
  name: secretNameOf(resource),
});

const pushed = verdict('Pushed', 'The token holds what the Secret does.');

export function runHsmPushSecretController(services: Services, signal: AbortSignal): Promise<void> {
  const resources = services.hsmPushSecrets;
  const controller = new Controller(services, new PushReconciler(services));
  followPaths(services, resources, controller.add);
  const pushersOf = resources.index((resource) => [keyOf(sourceOf(resource))]);
  services.stores.Secret.onChange((key) => controller.add(pushersOf(key)));
  // A path or a source can be let go without being changed.
  resources.onChange((key, current, previous) => {
    if (previous && intentChanged(current, previous)) controller.add(resources.keys());
    // A deletion that waits for the token can be turned into one that orphans.
    else if (current?.metadata.finalizers?.includes('orphan')) controller.add([key]);
  });
  services.hsmSecrets.onChange((_key, current, previous) => {
    const name = previous?.status.secretRef?.name;
    if (name && name !== current?.status.secretRef?.name) {
      controller.add(pushersOf(keyOf({ namespace: previous.metadata.namespace, name })));
    }
  });
  return controller.run(signal);
}

class PushReconciler implements Reconciler<HSMPushSecret> {
  readonly kind = hsmPushSecrets;
  readonly cache: Informer<HSMPushSecret>;
  readonly #services: Services;
  readonly #withUid: (uid: string) => string[];

  constructor(services: Services) {
    this.#services = services;
    this.cache = services.hsmPushSecrets;
    this.#withUid = this.cache.index(({ metadata }) => [metadata.uid]);
  }

  parentOf({ spec }: HSMPushSecret) {
    return spec.parentRef;
  }

  async reconcile(resource: HSMPushSecret): Promise<Report<HSMPushSecret> | undefined> {
    const { metadata, spec } = resource;
    if (metadata.deletionTimestamp) return hasFinalizer(resource) ? this.#finalize(resource) : undefined;
    if (!activeLabels(this.#services, metadata.namespace)) return undefined;
    await this.#setFinalizer(resource, spec.deletionPolicy === 'Delete');
    const device = spec.suspend ? suspended : this.#deviceFor(resource, storedPathOf(resource));
    if (isVerdict(device)) return { verdict: device };

    const report = await this.#push(resource, device);
    // While agents are still reporting, what they have said so far is no news.
    return !device.settled && isUpToDate(resource) && !report.notices ? undefined : report;
  }

  async #push(resource: HSMPushSecret, device: Device): Promise<Report<HSMPushSecret>> {
    const { stores, vault, hsmSecrets } = this.#services;
    const path = storedPathOf(resource);
    const source = await stores.Secret.read(sourceOf(resource), { awaited: true });
    const offer = offerOf(resource, source, liveClaims(hsmSecrets, source && targetOf('Secret', source)));
    if (isVerdict(offer)) return { verdict: offer };

    const lookup = await vault.read(device.key, path);
    if (lookup.kind !== 'found' && lookup.kind !== 'absent' && lookup.kind !== 'deleted') {
      return { verdict: { ...verdictOnMiss(device, path, lookup), retry: true } };
    }
    const stored = lookup.kind === 'found' ? lookup.secret : undefined;
    const { destination } = resource.status;
    const isSamePlace = destination?.device === device.key && destination.path === path;
    if (stored && isSamePlace && isOlder(stored.version, destination.version))
      return { verdict: staleVerdict(path, stored.token) };

    const change = planPush(resource, path, offer, stored, stored && this.#rivalOf(resource, stored));
    const at = (version = '') => ({ destination: { device: device.key, path, version } });
    if (!change) return { verdict: pushed, status: at(stored?.version) };
    if (isVerdict(change)) return { verdict: change };
    // A token that is away may hold the saved copy that this must not replace.
    const isOurs = stored && pusherOf(stored) === resource.metadata.uid;
    if (!isOurs && !everyTokenAnswered(device, vault, path))
      return { verdict: notEveryTokenAnswered(device) };

    const [result] = await vault.write(device.key, [change]);
    if (result?.kind !== 'written') return { verdict: verdictOnRefusal(result) };
    const keys = diffKeys(stored?.data ?? new Map(), offer.data);
    const removed = keys.removed.filter((key) => !result.keys.includes(key));
    const message = `Stored ${path}: ${describeChanges({ ...keys, removed })}`;
    return {
      verdict: pushed,
      status: { ...at(result.version), lastPushTime: timestamp() },
      notices: [{ type: 'Normal', reason: 'Pushed', message }],
    };
  }

  /** Deletes the path if this very resource wrote it and still may. Otherwise the token is left alone. */
  async #finalize(resource: HSMPushSecret): Promise<Report<HSMPushSecret> | undefined> {
    const { vault } = this.#services;
    const { spec, status, metadata } = resource;
    const path = status.destination?.path;
    const isWanted =
      spec.deletionPolicy === 'Delete' && !spec.suspend && !metadata.finalizers?.includes('orphan');
    const device = isWanted && path ? this.#deviceFor(resource, path) : undefined;
    if (path && device && !isVerdict(device)) {
      const lookup = vault.locate(device.key, path);
      if (lookup.kind === 'found' && pusherOf(lookup.secret) === metadata.uid) {
        const expect = { version: lookup.secret.version };
        const [result] = await vault.write(device.key, [{ path, expect, action: { kind: 'delete' } }]);
        if (result?.kind !== 'written') return { verdict: blocked(verdictOnRefusal(result)) };
      } else if (lookup.kind !== 'found' && lookup.kind !== 'absent' && lookup.kind !== 'deleted') {
        return { verdict: blocked(verdictOnMiss(device, path, lookup)) };
      } else if (lookup.kind === 'absent' && !everyTokenAnswered(device, vault, path)) {
        return { verdict: blocked(notEveryTokenAnswered(device)) };
      }
    }
    await this.#setFinalizer(resource, false);
    return undefined;
  }

  #deviceFor({ metadata: { namespace }, spec, status }: HSMPushSecret, path: string): Device | Verdict {
    const { fleet, vault, namespaces } = this.#services;
    const labels = namespaces.get(namespace)?.metadata.labels;
    const request = {
      namespace,
      labels,
      path,
      write: true,
      named: spec.device,
      used: status.destination?.device,
    };
    return chooseDevice(fleet.devices(), vault, request);
  }

  #rivalOf(resource: HSMPushSecret, stored: SecretInfo): string | undefined {
    return this.#withUid(pusherOf(stored) ?? '').find((key) => {
      const other = this.cache.get(key);
      return other && other.metadata.uid !== resource.metadata.uid && storedPathOf(other) === stored.path;
    });
  }

  #setFinalizer(resource: HSMPushSecret, wanted: boolean): Promise<void> {
    return setFinalizer(this.#services.kube, this.kind, this.cache, resource, wanted);
  }
}

function blocked(cause: Verdict): Verdict {
  const message = `The path is yet to be deleted; set deletionPolicy Retain to leave it. ${cause.message}`;
  return { ...cause, message };
}
