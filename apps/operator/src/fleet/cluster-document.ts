import { Informer } from '@hsm/runtime/informer';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf, type Kind } from '@hsm/runtime/kube/kind';
import type { ConfigMap, Secret } from '@hsm/runtime/kube/kinds';
import type * as z from 'zod';
import type { OperatorContext } from '../context.ts';
import { OWN_LABELS } from '../pki/issuer.ts';

type Holder = Pick<ConfigMap | Secret, 'metadata' | 'data'>;
type Context = Pick<OperatorContext, 'config' | 'kube' | 'log'>;

const DATA_KEY = 'state.json';
const MAX_CONFLICTS = 10;

/**
 * A JSON value in one of the operator's ConfigMaps or Secrets. Any replica may change it, by compare-and-swap.
 * If the object is deleted, the last value stays in force and the next update writes it back.
 */
export class ClusterDocument<T> {
  readonly #context: Context;
  readonly #kind: Kind<Holder>;
  readonly #ref: { namespace: string; name: string };
  readonly #schema: z.ZodType<T>;
  readonly #encoding: BufferEncoding;
  readonly #informer: Informer<Holder>;
  #value: T;
  #fault: string | undefined;
  #lastUpdate: Promise<unknown> = Promise.resolve();

  /** `schema` must turn `{}` into the empty value. */
  constructor(context: Context, kind: Kind<Holder>, suffix: string, schema: z.ZodType<T>) {
    const { config, kube, log } = context;
    this.#context = context;
    this.#kind = kind;
    this.#ref = { namespace: config.namespace, name: `${config.fullname}-${suffix}` };
    this.#schema = schema;
    this.#encoding = kind.kind === 'Secret' ? 'base64' : 'utf8';
    this.#value = schema.parse({});
    this.#informer = new Informer(kube, kind, log, {
      namespace: config.namespace,
      fieldSelector: `metadata.name=${this.#ref.name}`,
    });
    this.#informer.onChange((_key, holder) => this.#load(holder));
  }

  get value(): Readonly<T> {
    return this.#value;
  }

  /** Set while the stored text cannot be read. Updates fail until a person mends it. */
  get fault(): string | undefined {
    return this.#fault;
  }

  start(signal: AbortSignal): Promise<void> {
    return this.#informer.start(signal);
  }

  onChange(listener: () => void): void {
    this.#informer.onChange(listener);
  }

  /** Catches up with the API server, for a decision that must not rest on the cache. */
  async refresh(): Promise<void> {
    const live = await this.#context.kube.get(this.#kind, this.#ref);
    if (live) this.#informer.remember(live);
  }

  /** `edit` changes a copy, and runs again after a conflict. Nothing is written if it changes nothing. */
  update<Result>(edit: (draft: T) => Result): Promise<Result> {
    const done = this.#lastUpdate.then(async () => {
      for (let conflicts = 0; ; conflicts++) {
        try {
          return await this.#write(edit);
        } catch (error) {
          if (!isKubeError(error, 409) || conflicts === MAX_CONFLICTS) throw error;
          await this.refresh();
        }
      }
    });
    this.#lastUpdate = done.catch(() => {});
    return done;
  }

  /** Writes the value back if the object has been deleted. */
  async restore(): Promise<void> {
    if (!this.#fault) await this.update(() => {});
  }

  async #write<Result>(edit: (draft: T) => Result): Promise<Result> {
    if (this.#fault) throw new Error(this.#fault);
    const { kube } = this.#context;
    const stored = this.#informer.get(keyOf(this.#ref));
    const draft = structuredClone(this.#value);
    const result = edit(draft);
    const text = this.#serialise(draft);
    if (text === this.#serialise(stored ? this.#value : {})) return result;
    const data = { [DATA_KEY]: Buffer.from(text).toString(this.#encoding) };
    this.#informer.remember(
      await (stored
        ? kube.replace(this.#kind, { metadata: stored.metadata, data })
        : kube.create(this.#kind, { metadata: { ...this.#ref, labels: OWN_LABELS }, data })),
    );
    return result;
  }

  /** Parsing puts the fields in one order, so equal values give equal text. */
  #serialise(value: unknown): string {
    return JSON.stringify(this.#schema.parse(value), undefined, 1);
  }

  #load(holder: Holder | undefined): void {
    this.#fault = undefined;
    if (!holder) return;
    try {
      const text = Buffer.from(holder.data?.[DATA_KEY] ?? '', this.#encoding).toString();
      this.#value = this.#schema.parse(JSON.parse(text));
    } catch {
      // The parser's own message could quote a PIN.
      this.#fault = `${this.#kind.kind} ${keyOf(this.#ref)} cannot be read. Undo the edit to it, or delete it.`;
    }
  }
}
