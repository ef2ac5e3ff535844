import { createECDH, type ECDH } from 'node:crypto';
import {
  CardError,
  type Card,
  type CardKey,
  type CardKind,
  type CardProfile,
  type DataObject,
  type Handle,
  type NewDataObject,
} from '../../card/card.ts';
import { OPENSC_VISIBLE_OBJECTS } from '../write/budget.ts';

export interface CardObject {
  label: string;
  application: string;
  /** Unset when a destroy was cut half way: it can be neither read nor destroyed. */
  value: Buffer | undefined;
}

/** How a mutating call goes wrong. The first three also unplug the card; the last two report success. */
export type Mishap = 'before' | 'after' | 'inside' | 'dropped' | 'torn';

/**
 * A card in memory, for tests that need thousands of writes or a fault at every call. As any kind
 * but `softhsm` and `yubihsm` it answers from a cache, and reuses handles, as OpenSC does.
 */
export class MemoryCard implements Card {
  profile: CardProfile;
  objects: CardObject[] = [];
  keys: { id: Buffer; label: string; pair: ECDH }[] = [];
  /** Every call so far, by name. A `readData` counts once for each object. */
  calls: string[] = [];
  mutatingCalls = 0;
  peakObjects = 0;
  /** By the number of the mutating call, from 1. */
  readonly mishaps = new Map<number, Mishap>();
  #plugged = true;
  #handles = new Map<Handle, { real: CardObject | undefined; cached: CardObject }>();
  #nextHandle = 0;

  constructor(kind: CardKind = 'pico') {
    this.profile = { kind, caches: kind === 'pico' || kind === 'smartcard-hsm', ecdh: true };
  }

  /** The same card on a fresh connection, with no mishap to come. */
  clone(): MemoryCard {
    const card = new MemoryCard();
    card.profile = this.profile;
    card.objects = this.objects.map((object) => ({ ...object }));
    card.keys = [...this.keys];
    card.#connect();
    return card;
  }

  /** Adds objects as another program would before we connect. */
  add(...objects: CardObject[]): this {
    this.objects.push(...objects);
    if (this.profile.caches) this.#connect();
    return this;
  }

  async probe(): Promise<void> {
    this.#call('probe');
  }

  async findData(): Promise<Handle[]> {
    this.#call('findData');
    if (!this.profile.caches) this.#sync();
    return [...this.#handles.keys()];
  }

  async countObjects(): Promise<number> {
    this.#call('countObjects');
    return this.#handles.size + 2 * this.keys.length;
  }

  async readData(handles: readonly Handle[]): Promise<DataObject[]> {
    return handles.flatMap((handle) => {
      this.#call('readData');
      const object = this.#handles.get(handle)?.cached;
      return object ? { handle, ...object } : [];
    });
  }

  async readLabels(handles: readonly Handle[]) {
    this.#call('readLabels');
    return handles.map((handle) => ({ handle, label: this.#get(handle).cached.label }));
  }

  async createData(object: NewDataObject): Promise<Handle> {
    const cached = { ...object };
    let real: CardObject | undefined;
    this.#mutate('createData', (mishap) => {
      if (mishap === 'inside' || mishap === 'dropped') return;
      real = mishap === 'torn' ? { ...object, value: object.value.subarray(1) } : cached;
      this.objects.push(real);
      this.peakObjects = Math.max(this.peakObjects, this.objects.length + 2 * this.keys.length);
    });
    if (this.profile.caches) return this.#register(real, cached);
    return real ? this.#register(real, real) : 'lost';
  }

  async destroy(handle: Handle): Promise<void> {
    const { real } = this.#get(handle);
    this.#mutate('destroy', (mishap) => {
      if (!real || mishap === 'dropped' || mishap === 'torn') return;
      if (!real.value) throw new CardError('destroy', 'CKR_GENERAL_ERROR');
      if (mishap === 'inside') real.value = undefined;
      else this.objects = this.objects.filter((object) => object !== real);
    });
    this.#handles.delete(handle);
  }

  async rename(handle: Handle, label: string): Promise<void> {
    const { real, cached } = this.#get(handle);
    this.#mutate('rename', () => Object.assign(real ?? {}, { label }));
    cached.label = label;
  }

  async findKeys(label: string): Promise<CardKey[]> {
    this.#call('findKeys');
    return this.keys
      .filter((key) => key.label === label)
      .map(({ id }) => ({ handle: id.toString('hex'), id }));
  }

  async generateKey(label: string, id: Buffer): Promise<void> {
    this.#mutate('generateKey', (mishap) => {
      if (mishap && mishap !== 'after') return;
      const pair = createECDH('prime256v1');
      pair.generateKeys();
      this.keys.push({ id, label, pair });
    });
  }

  async derive(handle: Handle, peerPoint: Buffer): Promise<Buffer> {
    this.#call('derive');
    const key = this.keys.find(({ id }) => id.toString('hex') === handle);
    if (!key) throw new CardError('derive', 'CKR_KEY_HANDLE_INVALID');
    return key.pair.computeSecret(peerPoint);
  }

  async reconnect(): Promise<void> {
    this.#call('reconnect');
    this.#connect();
  }

  #connect(): void {
    this.#handles.clear();
    this.#nextHandle = 0;
    const visible = this.profile.caches ? OPENSC_VISIBLE_OBJECTS - 2 * this.keys.length : Infinity;
    for (const object of this.objects.slice(0, visible)) this.#register(object, object);
  }

  #sync(): void {
    const unlisted = new Set(this.objects);
    for (const [handle, { real }] of this.#handles)
      if (!real || !unlisted.delete(real)) this.#handles.delete(handle);
    for (const object of unlisted) this.#register(object, object);
  }

  #register(real: CardObject | undefined, cached: CardObject): Handle {
    const handle = String(this.#nextHandle++);
    this.#handles.set(handle, { real, cached });
    return handle;
  }

  #get(handle: Handle) {
    const found = this.#handles.get(handle);
    if (!found) throw new CardError('get', 'CKR_OBJECT_HANDLE_INVALID');
    return found;
  }

  #call(name: string): void {
    if (!this.#plugged) throw new CardError(name, 'CKR_DEVICE_REMOVED');
    this.calls.push(name);
  }

  #mutate(name: string, change: (mishap: Mishap | undefined) => void): void {
    this.#call(name);
    const mishap = this.mishaps.get(++this.mutatingCalls);
    if (mishap !== 'before') change(mishap);
    if (mishap === 'before' || mishap === 'after' || mishap === 'inside') {
      this.#plugged = false;
      throw new CardError(name, 'CKR_GENERAL_ERROR');
    }
  }
}
