import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { ignoreNotFound, type KubeClient } from './kube/client.ts';
import type { KubeObject } from './kube/kind.ts';
import { events } from './kube/kinds.ts';
import type { Log } from './log.ts';
import { timestamp } from './status.ts';

export interface Notice {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** Records Kubernetes events. A repeat raises the first one's count. */
export class EventRecorder {
  readonly #kube: KubeClient;
  readonly #component: string;
  readonly #log: Log;
  readonly #recent = new LRUCache<string, { name: string; count: number }>({ max: 2048, ttl: 10 * 60_000 });

  constructor(kube: KubeClient, component: string, log: Log) {
    this.#kube = kube;
    this.#component = component;
    this.#log = log;
  }

  /** Never rejects: a lost event must not fail the work that it reports. */
  async record(object: KubeObject, notice: Notice): Promise<void> {
    try {
      await this.#write(object, { ...notice, message: notice.message.slice(0, 1024) });
    } catch (error) {
      this.#log.warn('Could not record an event', { reason: notice.reason, error });
    }
  }

  async #write({ apiVersion, kind, metadata }: KubeObject, notice: Notice): Promise<void> {
    // Events about cluster-scoped objects belong in `default`.
    const namespace = metadata.namespace ?? 'default';
    const key = `${metadata.uid} ${notice.reason} ${notice.message}`;
    const now = timestamp();
    const earlier = this.#recent.get(key);
    if (earlier) {
      const repeat = { count: ++earlier.count, lastTimestamp: now };
      if (await this.#kube.patch(events, { namespace, name: earlier.name }, repeat).catch(ignoreNotFound))
        return;
    }
    const name = `${metadata.name.slice(0, 230).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`;
    await this.#kube.create(events, {
      metadata: { namespace, name },
      involvedObject: {
        apiVersion,
        kind,
        namespace: metadata.namespace,
        name: metadata.name,
        uid: metadata.uid,
      },
      source: { component: this.#component },
      ...notice,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    });
    this.#recent.set(key, { name, count: 1 });
  }
}
