import { Cache } from './cache.ts';
import type { KubeClient, Selection, WatchEvent } from './kube/client.ts';
import { isKubeError } from './kube/error.ts';
import { keyOf, type Kind, type KubeObject } from './kube/kind.ts';
import type { Log } from './log.ts';
import { backoffMs, pause } from './pause.ts';

export interface InformerOptions<T> extends Selection {
  /** Keeps less of each object, to save memory. `managedFields` always goes. */
  trim?: (object: T) => T;
}

const revisionOf = (object: KubeObject) => Number(object.metadata.resourceVersion);

/** A cache that follows the API server through restarts, expired revisions and dead connections. */
export class Informer<T extends KubeObject> extends Cache<T> {
  readonly #kube: Pick<KubeClient, 'pages' | 'watch'>;
  readonly #kind: Kind<T>;
  readonly #options: InformerOptions<T>;
  readonly #log: Log;
  /** How far the watch has come; unset when a list is needed. */
  #revision: string | undefined;

  constructor(
    kube: Pick<KubeClient, 'pages' | 'watch'>,
    kind: Kind<T>,
    log: Log,
    options: InformerOptions<T> = {},
  ) {
    super();
    this.#kube = kube;
    this.#kind = kind;
    this.#log = log;
    this.#options = options;
  }

  /** Resolves once the first list is in, or the signal aborts. It follows changes until then. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((listed) => void this.#follow(signal, listed).then(listed));
  }

  /** Takes the reply to our own write ahead of the watch, so that the next read does not predate it. */
  remember(object: T): void {
    if (revisionOf(object) > Number(this.#revision ?? Infinity)) this.#apply({ type: 'MODIFIED', object });
  }

  async #follow(signal: AbortSignal, listed: () => void): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      const started = performance.now();
      try {
        this.#revision ??= await this.#list(signal);
        listed();
        for await (const event of this.#kube.watch(this.#kind, this.#options, this.#revision, signal)) {
          this.#revision = event.object.metadata.resourceVersion;
          if (event.type !== 'BOOKMARK') this.#apply(event);
        }
      } catch (error) {
        if (signal.aborted) return;
        // 410: our revision is too old. 504: it is ahead of the server's, as after an etcd restore.
        if (isKubeError(error, 410, 504)) this.#revision = undefined;
        else if (failures % 20 === 0)
          this.#log.warn('Watch failed; retrying', { kind: this.#kind.kind, error });
      }
      failures = performance.now() - started > 5000 ? 0 : failures + 1;
      if (failures > 0) await pause(backoffMs(failures, 50, 2000), signal);
    }
  }

  async #list(signal: AbortSignal): Promise<string> {
    const objects: T[] = [];
    let revision = '';
    for await (const page of this.#kube.pages(this.#kind, this.#options, signal)) {
      objects.push(...page.items.map((object) => this.#trim(object)));
      revision = page.resourceVersion;
    }
    this.commit(this.changesTo(objects), this.#reportFault);
    return revision;
  }

  #apply({ type, object }: WatchEvent<T>): void {
    const key = keyOf(object.metadata);
    const cached = this.get(key);
    const ahead = cached ? revisionOf(object) - revisionOf(cached) : 1;
    if (type !== 'DELETED') {
      if (ahead > 0) this.commit([[key, this.#trim(object)]], this.#reportFault);
    } else if (cached && ahead >= 0) {
      this.commit([[key, undefined]], this.#reportFault);
    }
  }

  #trim(object: T): T {
    // Listed objects come without their kind, and metadata-only ones with another.
    const { apiVersion, kind } = this.#kind;
    const { managedFields: _, ...metadata } = object.metadata;
    const whole = { ...object, apiVersion, kind, metadata };
    return this.#options.trim?.(whole) ?? whole;
  }

  readonly #reportFault = (error: unknown) => {
    this.#log.error('A watch listener failed', { kind: this.#kind.kind, error });
  };
}
