import { Informer } from '@hsm/runtime/informer';
import { keyOf, type Kind, type KubeObject, type ObjectRef } from '@hsm/runtime/kube/kind';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import type { OperatorContext } from '../context.ts';
import { isManaged, MANAGED_BY, targetOf, type DataObject, type Target, type TargetKind } from './target.ts';

/**
 * The Secrets or the ConfigMaps of the cluster. Those that we manage are cached without their values.
 * Any other is read when needed, and once one has been, all of them are watched by name alone.
 */
export class TargetStore {
  readonly kind: Kind<DataObject>;
  readonly #name: TargetKind;
  readonly #context: Pick<OperatorContext, 'kube' | 'log'>;
  readonly #signal: AbortSignal;
  readonly #managed: Informer<DataObject>;
  readonly #others: Informer<KubeObject>;
  #othersListed: Promise<void> | undefined;
  #followsOthers = false;
  /** Set while the cache takes in the reply to a resource's write. */
  #writer: string | undefined;

  constructor(context: Pick<OperatorContext, 'kube' | 'log'>, name: TargetKind, signal: AbortSignal) {
    const { kube, log } = context;
    this.kind = name === 'Secret' ? secrets : configMaps;
    this.#name = name;
    this.#context = context;
    this.#signal = signal;
    this.#managed = new Informer(kube, this.kind, log, {
      labelSelector: `${MANAGED_BY.label}=${MANAGED_BY.value}`,
      trim: (object) => targetOf(name, object),
    });
    this.#others = new Informer<KubeObject>(kube, this.kind, log, {
      labelSelector: `${MANAGED_BY.label}!=${MANAGED_BY.value}`,
      metadataOnly: true,
      trim: ({ metadata: { namespace, name, uid, resourceVersion } }) => ({
        metadata: { namespace, name, uid, resourceVersion },
      }),
    });
  }

  start(): Promise<void> {
    return this.#managed.start(this.#signal);
  }

  /**
   * Reports changes to managed objects, and to any that `read` has returned or awaited.
   * `writer` is the resource that made the change, if that is known.
   */
  onChange(listener: (key: string, writer?: string) => void): void {
    this.#managed.onChange((key) => listener(key, this.#writer));
    this.#others.onChange((key) => listener(key));
  }

  cached(ref: ObjectRef): Target | undefined {
    return this.#managed.get(keyOf(ref)) as Target | undefined;
  }

  /** Asks the API server. With `awaited`, its creation by someone else is reported if it is absent. */
  async read(ref: ObjectRef, { awaited }: { awaited: boolean }): Promise<DataObject | undefined> {
    const followed = this.#followsOthers;
    const object = await this.#context.kube.get(this.kind, ref);
    if (followed || (object ? isManaged(object) : !awaited)) return object;
    await (this.#othersListed ??= this.#others.start(this.#signal));
    this.#followsOthers = true;
    // It may have changed before the watch began.
    return this.#context.kube.get(this.kind, ref);
  }

  async readTarget(ref: ObjectRef, options: { awaited: boolean }): Promise<Target | undefined> {
    const object = await this.read(ref, options);
    return object && targetOf(this.#name, object);
  }

  /** Takes the reply to our own write ahead of the watch. */
  remember(object: DataObject, writer: string): Target {
    if (!isManaged(object)) return targetOf(this.#name, object);
    this.#writer = writer;
    this.#managed.remember(object);
    this.#writer = undefined;
    const cached = this.cached(object.metadata);
    return cached?.metadata.resourceVersion === object.metadata.resourceVersion
      ? cached
      : targetOf(this.#name, object);
  }
}
