import { hasChanges } from '@hsm/api/backup/diff-keys';
import { RECONCILE_ANNOTATION } from '@hsm/api/resources/delivery-fields';
import { storedPathOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Notice } from '@hsm/runtime/events';
import { timestamp } from '@hsm/runtime/status';
import { isStalePlan } from '../../delivery/apply.ts';
import type { Checksums } from '../../delivery/checksums.ts';
import { staleVerdict, verdictOnMiss, type DeviceRequest } from '../../delivery/choose-device.ts';
import { sourceName } from '../../delivery/delivered-versions.ts';
import type { Services } from '../../delivery/services.ts';
import { digestsOf } from '../../delivery/target.ts';
import { isVerdict, verdict, verdictOnFault, type Verdict } from '../../delivery/verdict.ts';
import { withinMemory } from '../../delivery/within-memory.ts';
import type { Device } from '../../fleet/fleet.ts';
import type { Lookup, SecretInfo, StoredSecret } from '../../vault/vault.ts';
import { isOlder, type VersionTag } from '../../vault/version-tag.ts';
import { generateMissingKeys } from './generate.ts';
import type { Outputs } from './outputs.ts';
import { render, selectedKeys, type Rendered } from './render.ts';
import { isConfirmedGone, looksWiped } from './source-deletion.ts';
import { readTemplateValues } from './template-values.ts';
import { tokenStatuses } from './token-statuses.ts';

/** One reconcile of one resource. `status` and `notices` collect what it does, and survive its failure. */
export interface Pass {
  readonly services: Services;
  readonly resource: HSMSecret;
  readonly checksums: Checksums;
  readonly status: HSMSecret['status'];
  readonly notices: Notice[];
  /** The resources that have been served from a source. */
  readonly readersOf: (source: string) => readonly HSMSecret[];
}

type TemplateValues = ReadonlyMap<string, Buffer>;

const synced = verdict('Synced', 'The Secret matches the token.');

/** Brings the outputs of a resource in step with a device that it may read. */
export class Sync {
  readonly #pass: Pass;
  readonly #outputs: Outputs;
  readonly #device: Device;
  readonly #request: DeviceRequest;
  readonly #source: string;

  constructor(pass: Pass, outputs: Outputs, device: Device, request: DeviceRequest) {
    this.#pass = pass;
    this.#outputs = outputs;
    this.#device = device;
    this.#request = request;
    this.#source = sourceName({ device: device.key, path: request.path });
  }

  async run(): Promise<Verdict> {
    const { services, resource, status } = this.#pass;
    const { vault } = services;
    const [device, { path }] = [this.#device, this.#request];
    const result = await this.#follow();
    const isCurrent = result.state === 'converged' || result.reason === 'DeviceUnavailable';
    const checksum = isCurrent ? status.hsmChecksum : undefined;
    const copies = vault.copies(device.key, path);
    status.deviceSyncStatus = tokenStatuses(copies, checksum, resource.status.deviceSyncStatus);
    status.syncConflict = copies.some(({ state }) => state === 'conflicting') || undefined;
    return result;
  }

  async #follow(): Promise<Verdict> {
    const { services, resource, status, notices, readersOf } = this.#pass;
    const [device, request] = [this.#device, this.#request];
    const locate = () => services.vault.locate(device.key, request.path);

    // Status catches up with a write that it missed, since the Secret that tells of it can be deleted.
    const [recorded, floor] = [this.#recorded(), this.#floor()];
    if (recorded && floor) status.source = { ...recorded, version: floor };

    let lookup = locate();
    if (resource.spec.generate && !this.#isStale(lookup)) {
      const readers = () => readersOf(this.#source);
      const refusal = await generateMissingKeys(services, {
        resource,
        device,
        request,
        lookup,
        readers,
        notices,
      });
      if (refusal) return refusal;
      lookup = locate();
    }
    if (await this.#removeIfGone(lookup)) {
      return verdict(
        'SecretNotFound',
        `What was delivered from ${request.path} is gone from the token, and so was removed.`,
      );
    }
    if (lookup.kind !== 'found') return this.#miss(lookup);

    const templateValues = await readTemplateValues(services.stores.ConfigMap, resource);
    if (isVerdict(templateValues)) return templateValues;
    if (
      status.deliveryChecksum &&
      status.deliveryChecksum === deliveryChecksum(this.#pass, this.#outputs, [lookup.secret, templateValues])
    ) {
      this.#recordSource(lookup.secret);
      return synced;
    }

    const read = await services.vault.read(device.key, request.path);
    if (read.kind !== 'found') return { ...this.#miss(read), retry: true };
    return this.#deliver(read.secret, templateValues);
  }

  async #deliver(stored: StoredSecret, templateValues: TemplateValues): Promise<Verdict> {
    const rendered = render(this.#pass.resource, stored, templateValues);
    if (isVerdict(rendered)) return this.#staleVerdict(stored) ?? rendered;
    return withinMemory([rendered.secret, ...rendered.configMaps], () =>
      this.#write(stored, templateValues, rendered),
    );
  }

  async #write(stored: StoredSecret, templateValues: TemplateValues, rendered: Rendered): Promise<Verdict> {
    const { resource, status, checksums, notices } = this.#pass;
    const outputs = this.#outputs;
    const stale = this.#staleVerdict(stored);
    const origin = { source: this.#source, version: (stale && this.#floor()) || stored.version };
    const secret = outputs.plan({ ...rendered.secret, origin });
    const configMaps = rendered.configMaps.map((desired) => outputs.plan(desired));
    if (secret.write && isVerdict(secret.write)) return secret.write;
    const changesData = ({ write }: typeof secret) => write && !isVerdict(write) && hasChanges(write.keys);
    // An older version that gives the same data takes nothing back.
    if (stale && [secret, ...configMaps].some(changesData)) return stale;

    await outputs.write(secret.output, secret.write);
    const checksum = checksums.ofData(digestsOf(rendered.secret.data));
    if (status.hsmChecksum && status.hsmChecksum !== checksum) status.restartPending = true;
    status.hsmChecksum = checksum;
    this.#recordSource(stored);

    // The Secret does not wait for a ConfigMap, nor one ConfigMap for another.
    let failure: Verdict | undefined;
    for (const { output, write } of configMaps) {
      if (write && isVerdict(write)) {
        failure ??= write;
        continue;
      }
      await outputs.write(output, write).catch((error: unknown) => {
        if (isStalePlan(error)) throw error;
        failure ??= verdictOnFault(error);
      });
    }
    await this.#leaveFormerOutputs();
    if (failure) return failure;

    const asked = resource.metadata.annotations?.[RECONCILE_ANNOTATION];
    if (notices.length > 0 || !status.lastSyncTime || asked !== status.lastHandledReconcile) {
      status.lastSyncTime = timestamp();
    }
    status.lastHandledReconcile = asked;
    status.deliveryChecksum = deliveryChecksum(this.#pass, outputs, [stored, templateValues]);
    return synced;
  }

  async #leaveFormerOutputs(): Promise<void> {
    const { resource, status } = this.#pass;
    const outputs = this.#outputs;
    if (resource.spec.deletionPolicy === 'Delete') {
      for (const output of outputs.all) if (output.former) await outputs.remove(output);
    }
    const written = outputs.all.filter((output) => !output.former && outputs.claimOn(output));
    const configMaps = written.filter(({ kind }) => kind === 'ConfigMap').map(({ name }) => name);
    const { namespace, name, uid } = outputs.secret.live?.metadata ?? {};
    status.secretRef = { apiVersion: 'v1', kind: 'Secret', namespace, name, uid };
    status.configMaps = configMaps.length > 0 ? configMaps : undefined;
  }

  #miss(lookup: Exclude<Lookup<SecretInfo>, { kind: 'found' }>): Verdict {
    const { status } = this.#pass;
    const { path } = this.#request;
    // From now on it is not the token that held the secret, whatever is stored on it later.
    if (lookup.kind === 'absent' && looksWiped(status, this.#device)) status.primaryDevice = undefined;
    if (this.#isStale(lookup))
      return staleVerdict(path, this.#device.tokens.find(({ available }) => available)?.serial);
    return verdictOnMiss(this.#device, path, lookup);
  }

  async #removeIfGone(lookup: Lookup<SecretInfo>): Promise<boolean> {
    const { resource, status } = this.#pass;
    const source = this.#recorded();
    if (!source || this.#isStale(lookup)) return false;
    if (!isConfirmedGone(resource, this.#device, lookup)) return false;
    // From now on a token that missed the deletion is stale, and cannot bring the secret back.
    status.source = { ...source, version: versionOf(lookup) ?? source.version };
    if (resource.spec.sourceDeletionPolicy !== 'Delete') return false;
    const stillPublished = (name: string) =>
      lookup.kind === 'found' &&
      resource.spec.configMaps?.some(
        (each) => each.name === name && lookup.secret.keys.includes(each.from ?? each.key),
      );
    for (const output of this.#outputs.all) {
      if (output.kind === 'Secret' || !stillPublished(output.name)) await this.#outputs.remove(output);
    }
    return true;
  }

  #recordSource({ version, token }: SecretInfo): void {
    const { resource, status } = this.#pass;
    const floor = this.#floor();
    status.source = {
      device: this.#device.key,
      path: storedPathOf(resource),
      version: floor && isOlder(version, floor) ? floor : version,
      tokenKey: this.#device.tokens.find(({ serial }) => serial === token)?.fingerprint,
      keys: selectedKeys(resource.spec),
    };
    status.primaryDevice = token;
  }

  /** What status says of this source. It may be of another, if the path or the device has changed. */
  #recorded(): HSMSecret['status']['source'] {
    const { source } = this.#pass.status;
    return source && sourceName(source) === this.#source ? source : undefined;
  }

  /** The newest version of this source that the resource is known to have had. */
  #floor(): VersionTag | undefined {
    const claim = this.#outputs.claimOn(this.#outputs.secret);
    const recorded = this.#recorded()?.version;
    const written = claim?.source === this.#source ? claim.version : undefined;
    return recorded && written && isOlder(recorded, written) ? written : (recorded ?? written);
  }

  #staleVerdict(secret: StoredSecret): Verdict | undefined {
    return this.#isStale({ kind: 'found', secret }) ? staleVerdict(secret.path, secret.token) : undefined;
  }

  #isStale(lookup: Lookup<Pick<SecretInfo, 'version'>>): boolean {
    const [offered, floor] = [versionOf(lookup), this.#floor()];
    return offered !== undefined && floor !== undefined && isOlder(offered, floor);
  }
}

function versionOf(lookup: Lookup<Pick<SecretInfo, 'version'>>): VersionTag | undefined {
  if (lookup.kind === 'found') return lookup.secret.version;
  return lookup.kind === 'deleted' ? lookup.version : undefined;
}

/**
 * Stands for a delivery's inputs and outputs: while it is unchanged there is nothing to read or write.
 * With autoSync false, the token and the template values are not among the inputs.
 */
function deliveryChecksum(
  { resource: { metadata, spec }, checksums }: Pass,
  outputs: Outputs,
  inputs?: [SecretInfo, TemplateValues],
): string {
  const [stored, templateValues] = (spec.autoSync && inputs) || [];
  return checksums.of([
    [metadata.generation, metadata.annotations?.[RECONCILE_ANNOTATION]],
    stored && [
      stored.digest,
      { ...stored.metadata, labels: [...stored.metadata.labels].map(String).toSorted() },
    ],
    templateValues && [...digestsOf(templateValues)],
    outputs.fingerprint(),
  ]);
}

/** The verdict on a resource with autoSync false that has no reason to read the token. */
export function verdictWithoutReading(pass: Pass, outputs: Outputs): Verdict | undefined {
  const isIntact =
    !pass.resource.spec.autoSync && pass.status.deliveryChecksum === deliveryChecksum(pass, outputs);
  return isIntact ? synced : undefined;
}
