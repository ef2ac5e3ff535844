import { keyOf, type KubeObject } from './kube/kind.ts';

/** `current` is unset for a deletion and `previous` for an addition. Compare UIDs to see a recreation. */
export type ChangeListener<T> = (key: string, current: T | undefined, previous: T | undefined) => void;

/** Objects by key (`keyOf`), with indexes and change listeners. Treat what it returns as read-only. */
export class Cache<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<ChangeListener<T>>();
  readonly #indexers: ChangeListener<T>[] = [];

  get size(): number {
    return this.#objects.size;
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  keys(): MapIterator<string> {
    return this.#objects.keys();
  }

  values(): MapIterator<T> {
    return this.#objects.values();
  }

  /** Reports later changes only. Returns a function that stops it. */
  onChange(listener: ChangeListener<T>): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Returns a look-up from a term to the keys of the objects for which `termsOf` gives it. */
  index(termsOf: (object: T) => readonly string[]): (term: string) => string[] {
    const keysByTerm = new Map<string, Set<string>>();
    const update: ChangeListener<T> = (key, current, previous) => {
      for (const term of previous ? termsOf(previous) : []) {
        const keys = keysByTerm.get(term);
        if (keys?.delete(key) && keys.size === 0) keysByTerm.delete(term);
      }
      for (const term of current ? termsOf(current) : []) {
        keysByTerm.set(term, (keysByTerm.get(term) ?? new Set<string>()).add(key));
      }
    };
    for (const [key, object] of this.#objects) update(key, object, undefined);
    this.#indexers.push(update);
    return (term) => [...(keysByTerm.get(term) ?? [])];
  }

  /** Applies every change before any listener runs, so that none sees a half-replaced cache. */
  protected commit(
    changes: readonly (readonly [string, T | undefined])[],
    onFault: (error: unknown) => void,
  ): void {
    const applied = changes.map(([key, current]) => {
      const previous = this.#objects.get(key);
      if (current) this.#objects.set(key, current);
      else this.#objects.delete(key);
      return [key, current, previous] as const;
    });
    for (const listener of [...this.#indexers, ...this.#listeners]) {
      for (const change of applied) {
        try {
          listener(...change);
        } catch (error) {
          onFault(error);
        }
      }
    }
  }

  /** The changes that would make the cache hold exactly `objects`. */
  protected changesTo(objects: readonly T[]): [string, T | undefined][] {
    const listed = new Map(objects.map((object) => [keyOf(object.metadata), object]));
    const vanished = this.keys().filter((key) => !listed.has(key));
    return [
      ...vanished.map((key): [string, undefined] => [key, undefined]),
      ...listed
        .entries()
        .filter(
          ([key, object]) => this.get(key)?.metadata.resourceVersion !== object.metadata.resourceVersion,
        ),
    ];
  }
}
