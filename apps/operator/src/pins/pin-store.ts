import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { Informer } from '@hsm/runtime/informer';
import { keyOf, refOf } from '@hsm/runtime/kube/kind';
import { secrets, type Secret } from '@hsm/runtime/kube/kinds';
import * as z from 'zod';
import type { OperatorContext } from '../context.ts';
import { ClusterDocument } from '../fleet/cluster-document.ts';
import type { Problem } from '../fleet/problem.ts';
import { describeSource, isPinText, pinTextIn, toPin, type Pin, type PinSource } from './pin.ts';

/** With its id, so that the ledger's word on which token has it outlasts the checksum key. */
const journalPin = z.object({ id: z.string(), value: z.string() });

const journalEntry = z.object({
  target: journalPin,
  /** Every PIN that a token may still have, the most recent last. */
  earlier: z.array(journalPin),
  /** The PIN Secret has been given the target. It is given only once, so that we fight no other writer. */
  published: z.boolean(),
});

/** Unfinished rotations, by `sourceKey`. */
const journal = z.object({ rotations: z.record(z.string(), journalEntry).default({}) });

export type Rotation = z.output<typeof journalEntry>;

/** The PINs that apply to one device. With neither `current` nor `problem`, its Secret is still being read. */
export interface DevicePins {
  readonly source?: PinSource;
  readonly current?: Pin;
  readonly problem?: Problem;
  readonly rotation?: Rotation;
}

export const sourceKey = ({ namespace, name, key }: PinSource) => `${namespace}/${name}/${key}`;

export const pinsOf = (rotation?: Rotation): Pin[] =>
  rotation ? [...rotation.earlier, rotation.target] : [];

interface SecretWatch {
  readonly informer: Informer<Secret>;
  readonly stop: AbortController;
  listed: boolean;
}

/** Watches the PIN Secrets that devices refer to, each by name, and the journal of rotations. */
export class PinStore {
  readonly journal: ClusterDocument<z.output<typeof journal>>;
  readonly #context: OperatorContext;
  readonly #onChange: () => void;
  readonly #watches = new Map<string, SecretWatch>();

  constructor(context: OperatorContext, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    this.journal = new ClusterDocument(context, secrets, 'pin-rotations', journal);
    this.journal.onChange(onChange);
  }

  start(signal: AbortSignal): Promise<void> {
    return this.journal.start(signal);
  }

  pin(value: string): Pin {
    const held = Object.values(this.journal.value.rotations).flatMap(pinsOf);
    return held.find((pin) => pin.value === value) ?? toPin(this.#context.pki.checksumKey, value);
  }

  follow(devices: readonly HSMDevice[]): void {
    const wanted = new Set(devices.flatMap((device) => this.#locate(device).source ?? []).map(keyOf));
    for (const [key, { stop }] of this.#watches) {
      if (wanted.delete(key)) continue;
      stop.abort();
      this.#watches.delete(key);
    }
    for (const key of wanted) this.#watch(key);
  }

  /** Takes a live copy of a PIN Secret ahead of the watch. */
  remember(secret: Secret): void {
    this.#watches.get(keyOf(secret.metadata))?.informer.remember(secret);
  }

  of(device: HSMDevice): DevicePins {
    const { source, problem } = this.#locate(device);
    if (!source) return { problem };
    const { fault, value } = this.journal;
    if (fault) return { source, problem: { reason: 'RecordUnreadable', message: fault } };
    return { source, rotation: value.rotations[sourceKey(source)], ...this.#read(source) };
  }

  #locate({ metadata, spec }: HSMDevice): Pick<DevicePins, 'source' | 'problem'> {
    const { pinSecret } = spec.pkcs11;
    if (!pinSecret) {
      const message = 'Set spec.pkcs11.pinSecret to the Secret and key that hold the PIN.';
      return { problem: { reason: 'PinSecretNotSet', message } };
    }
    const namespace = pinSecret.namespace || metadata.namespace;
    const home = this.#context.config.namespace;
    if (namespace !== metadata.namespace && metadata.namespace !== home) {
      const message = `Only an HSMDevice in ${home} may name a PIN in another namespace. Put the PIN Secret in ${metadata.namespace}.`;
      return { problem: { reason: 'PinSecretForbidden', message } };
    }
    return { source: { namespace, name: pinSecret.name, key: pinSecret.key } };
  }

  #read(source: PinSource): Pick<DevicePins, 'current' | 'problem'> {
    const watch = this.#watches.get(keyOf(source));
    if (!watch?.listed) return {};
    const secret = watch.informer.get(keyOf(source));
    const text = pinTextIn(secret, source.key);
    if (text && isPinText(text)) return { current: this.pin(text) };
    if (text !== undefined) {
      const message = `The PIN in ${describeSource(source)} is empty, or is not one line of UTF-8 text.`;
      return { problem: { reason: 'PinInvalid', message } };
    }
    const message = secret
      ? `Secret ${keyOf(source)} has no key ${source.key}. Put the PIN there.`
      : `Secret ${keyOf(source)} does not exist. Create it, with the PIN under key ${source.key}.`;
    return { problem: { reason: 'PinSecretNotFound', message } };
  }

  #watch(key: string): void {
    const { kube, log, signal } = this.#context;
    const { namespace, name } = refOf(key);
    const informer = new Informer(kube, secrets, log, { namespace, fieldSelector: `metadata.name=${name}` });
    const watch: SecretWatch = { informer, stop: new AbortController(), listed: false };
    this.#watches.set(key, watch);
    informer.onChange(this.#onChange);
    void informer.start(AbortSignal.any([signal, watch.stop.signal])).then(() => {
      watch.listed = true;
      this.#onChange();
    });
  }
}
