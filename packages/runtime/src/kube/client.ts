import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import getStream, { MaxBufferError } from 'get-stream';
import { isKubeError, KubeError, parseReply, type FailureStatus } from './error.ts';
import { pathOf, type Draft, type Kind, type ObjectRef } from './kind.ts';
import { Transport, type RequestOptions } from './transport.ts';

export interface Selection {
  /** Unset for all namespaces. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** Objects arrive with nothing but their metadata. */
  metadataOnly?: boolean;
}

export interface WriteOptions {
  subresource?: string;
  dryRun?: boolean;
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface Page<T> {
  items: T[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

const MAX_PAGE_OBJECTS = 500;
const MAX_PAGE_BYTES = 16 * 1024 * 1024;
const asMetadata = (type: string) => `application/json;as=${type};g=meta.k8s.io;v=v1`;

/** Typed access to any kind, in plain JSON. Refusals are thrown as `KubeError`. */
export class KubeClient {
  readonly config: KubeConfig;
  readonly #manager: string;
  readonly #transport: Transport;

  /** Connects as kubectl would, or as the pod's ServiceAccount; or with the given kubeconfig file. */
  static connect(manager: string, kubeconfig?: string): KubeClient {
    const config = new KubeConfig();
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
    return new KubeClient(config, manager);
  }

  /** `manager` is the user agent and the field manager. */
  constructor(config: KubeConfig, manager: string) {
    this.config = config;
    this.#manager = manager;
    this.#transport = new Transport(config, manager);
  }

  async request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    return parseReply<T>(await text(await this.#transport.open(method, path, options)));
  }

  /** Resolves with `undefined` when there is no such object. */
  async get<T>(kind: Kind<T>, ref: ObjectRef): Promise<T | undefined> {
    return this.request<T>('GET', pathOf(kind, ref)).catch(ignoreNotFound);
  }

  async list<T>(kind: Kind<T>, selection: Selection = {}): Promise<T[]> {
    return (await Array.fromAsync(this.pages(kind, selection))).flatMap((page) => page.items);
  }

  /** The API server counts a page in objects, and 500 Secrets can be 700 MB, so a heavy page is asked for again in parts. */
  async *pages<T>(kind: Kind<T>, selection: Selection, signal?: AbortSignal) {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = selection;
    let limit = MAX_PAGE_OBJECTS;
    let next: string | undefined;
    for (;;) {
      const response = await this.#transport.open('GET', pathOf(kind, { namespace }), {
        query: { labelSelector, fieldSelector, limit, continue: next },
        accept: metadataOnly ? asMetadata('PartialObjectMetadataList') : undefined,
        signal,
      });
      const body = await textWithin(response, limit > 1 ? MAX_PAGE_BYTES : Infinity);
      if (body === undefined) {
        limit = Math.ceil(limit / 8);
        continue;
      }
      const { items, metadata } = parseReply<Page<T>>(body);
      yield { items: items ?? [], resourceVersion: metadata.resourceVersion };
      next = metadata.continue;
      if (!next) return;
      if (body.length < MAX_PAGE_BYTES / 4) limit = Math.min(2 * limit, MAX_PAGE_OBJECTS);
    }
  }

  /** One watch request. It ends when the server ends it, and throws if the connection falls silent. */
  async *watch<T>(
    kind: Kind<T>,
    { namespace, labelSelector, fieldSelector, metadataOnly }: Selection,
    resourceVersion: string,
    signal?: AbortSignal,
    timeoutSeconds = 60 + Math.floor(Math.random() * 30),
  ): AsyncGenerator<WatchEvent<T>> {
    const path = pathOf(kind, { namespace });
    const response = await this.#transport.open('GET', path, {
      query: {
        watch: true,
        allowWatchBookmarks: true,
        labelSelector,
        fieldSelector,
        resourceVersion,
        timeoutSeconds,
      },
      accept: metadataOnly ? asMetadata('PartialObjectMetadata') : undefined,
      timeoutMs: timeoutSeconds * 1100,
      signal,
    });
    let partial = '';
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = chunk.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      for (const line of lines) {
        const event = parseReply<WatchEvent<T> | { type: 'ERROR'; object: FailureStatus }>(line);
        if (event.type === 'ERROR')
          throw new KubeError('WATCH', path, event.object.code ?? 500, event.object);
        yield event;
      }
    }
  }

  create<T>(kind: Kind<T>, object: Draft<NoInfer<T>>, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(kind, { namespace: object.metadata.namespace });
    return this.#write('POST', path, typed(kind, object), options);
  }

  /** Fails with 409 if `metadata.resourceVersion` is set and out of date. */
  replace<T>(kind: Kind<T>, object: Named<NoInfer<T>>, options: WriteOptions = {}): Promise<T> {
    return this.#write(
      'PUT',
      pathOf(kind, object.metadata, options.subresource),
      typed(kind, object),
      options,
    );
  }

  /** A JSON merge patch: `null` removes a field, and `metadata.resourceVersion` or `uid` is a precondition. */
  patch<T>(kind: Kind<T>, ref: ObjectRef, patch: object, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(kind, ref, options.subresource);
    return this.#write('PATCH', path, patch, options, 'application/merge-patch+json');
  }

  /** Server-side apply, taking over the fields that it names. */
  apply<T>(kind: Kind<T>, object: Named<NoInfer<T>>, options: WriteOptions = {}): Promise<T> {
    return this.request('PATCH', pathOf(kind, object.metadata, options.subresource), {
      body: typed(kind, object),
      contentType: 'application/apply-patch+yaml',
      query: { fieldManager: this.#manager, force: true, dryRun: options.dryRun ? 'All' : undefined },
    });
  }

  /** Resolves with whether the object was there. */
  async delete(
    kind: Kind<unknown>,
    ref: ObjectRef,
    preconditions?: { uid?: string; resourceVersion?: string },
  ): Promise<boolean> {
    const body = { preconditions, propagationPolicy: 'Background' };
    return (await this.request('DELETE', pathOf(kind, ref), { body }).catch(ignoreNotFound)) !== undefined;
  }

  close(): void {
    this.#transport.close();
  }

  #write<T>(
    method: string,
    path: string,
    body: object,
    { dryRun }: WriteOptions,
    contentType?: string,
  ): Promise<T> {
    return this.request(method, path, { body, contentType, query: { dryRun: dryRun ? 'All' : undefined } });
  }
}

/** Resolves with nothing if it is longer. */
function textWithin(response: Readable, maxBuffer: number): Promise<string | undefined> {
  return getStream(response, { maxBuffer }).catch((error: unknown) => {
    if (error instanceof MaxBufferError) return undefined;
    // It has been given what was read so far, values included.
    throw new Error('The API server broke off its reply');
  });
}

type Named<T> = Draft<T> & { metadata: ObjectRef };

function typed({ apiVersion, kind }: Kind<unknown>, object: object): object {
  return { ...object, apiVersion, kind };
}

export function ignoreNotFound(error: unknown): undefined {
  if (!isKubeError(error, 404)) throw error;
  return undefined;
}
