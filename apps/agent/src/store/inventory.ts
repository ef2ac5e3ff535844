import type { Card, DataObject, Handle, NewDataObject } from '../card/card.ts';
import type { PageRoll } from './page-roll.ts';
import type { PageKey } from './sealed/page-key.ts';
import { parsePageLabel, setAsideLabel, spentLabel } from './sealed/page-label.ts';
import { generateTokenKey, KEY_LABEL, loadTokenKey, refusalCode, type TokenKey } from './sealed/token-key.ts';
import { APPLICATION, identify, type StoredObject } from './stored-object.ts';

/** The token's data objects and key as last read from it. Nothing enters except by being read back. */
export class Inventory {
  readonly #card: Card;
  readonly #roll: PageRoll;
  readonly #byHandle = new Map<Handle, StoredObject>();
  #snapshot: readonly StoredObject[] | undefined;
  #key: TokenKey = { kind: 'none' };
  #created: Handle[] = [];
  #missingPages: readonly string[] = [];
  /** Objects that gave no label or value, and get one more try: they may have been caught half made. */
  #doubtful = new Set<Handle>();

  constructor(card: Card, roll: PageRoll) {
    this.#card = card;
    this.#roll = roll;
  }

  /** The same array for as long as nothing changes. */
  get objects(): readonly StoredObject[] {
    return (this.#snapshot ??= [...this.#byHandle.values()]);
  }

  /** The labels of pages that have gone, and not by our hand. `objects` changes when they do. */
  get missingPages(): readonly string[] {
    return this.#missingPages;
  }

  get key(): TokenKey {
    return this.#key;
  }

  get pageKey(): PageKey | undefined {
    return this.#key.kind === 'ready' ? this.#key.pageKey : undefined;
  }

  async open(): Promise<void> {
    await this.#list();
    await this.#loadKey();
    this.#callRoll();
  }

  /** Reads the objects that have appeared, and forgets those that have gone. */
  async scan(): Promise<void> {
    const before = this.objects;
    await this.#list();
    if (!this.pageKey && this.objects.some(({ kind }) => kind === 'missing-key')) await this.#loadKey();
    if (this.objects !== before) this.#callRoll();
  }

  /**
   * A renamed object keeps its handle, so only its label shows it. One rename is seldom alone, so if
   * any of `suspects` has a new label, every plain object's is read.
   */
  async checkLabels(suspects: readonly DataObject[]): Promise<void> {
    // A module that caches would only repeat itself, and another program's change ends our login there.
    if (this.#card.profile.caches || (await this.#renamed(suspects)).length === 0) return;
    const renamed = await this.#renamed(this.objects.filter(({ kind }) => kind === 'plain'));
    this.#add(await this.#card.readData(renamed));
    this.#callRoll();
  }

  /** Pages sealed with a key that has since been deleted could never be opened again. */
  async checkKey(): Promise<void> {
    const key = this.#key;
    const keys = await this.#card.findKeys(KEY_LABEL);
    if (key.kind !== 'ready' || !keys.some(({ id }) => id.equals(key.id))) await this.#loadKey();
  }

  /** Gets behind the module's cache, and derives the key afresh. Pages never change, so known ones are not read again. */
  async reconnect(): Promise<void> {
    const sealed = this.objects.filter(({ kind }) => kind === 'page' || kind === 'chunk');
    const known = new Map(sealed.map((object) => [object.label, object]));
    // From here on an old handle could name another object.
    this.#byHandle.clear();
    this.#snapshot = undefined;
    this.#created = [];
    this.#doubtful.clear();
    await this.#card.reconnect();
    const unread: Handle[] = [];
    const labels = await this.#card.readLabels(await this.#card.findData());
    for (const [label, copies] of Map.groupBy(labels, (object) => object.label)) {
      const object = copies.length === 1 ? known.get(label) : undefined;
      for (const { handle } of copies) {
        if (object) this.#byHandle.set(handle, { ...object, handle });
        else unread.push(handle);
      }
    }
    this.#snapshot = undefined;
    this.#add(await this.#card.readData(unread));
    await this.#loadKey();
    this.#callRoll();
  }

  /** Learns what is really on the card, by the cheapest means that the module allows. */
  async refresh(): Promise<void> {
    await (this.#card.profile.caches ? this.reconnect() : this.scan());
  }

  /** Reads back what `create` made. */
  async prove(): Promise<void> {
    if (this.#card.profile.caches) return this.reconnect();
    this.#add(await this.#card.readData(this.#created.splice(0)));
    this.#callRoll();
  }

  async create(object: Omit<NewDataObject, 'application'>): Promise<void> {
    this.#created.push(await this.#card.createData({ ...object, application: APPLICATION }));
  }

  async generateKey(): Promise<void> {
    await generateTokenKey(this.#card);
    await this.reconnect();
  }

  /** False when the token is there and will not let the object go. */
  async destroy({ handle, label }: DataObject): Promise<boolean> {
    this.#roll.strikeOff(label);
    try {
      await this.#card.destroy(handle);
    } catch (error) {
      await refusalCode(this.#card, error);
      return false;
    }
    this.#forget(handle);
    return true;
  }

  /** Takes a page out of use for good, and keeps it. */
  setAside(object: DataObject): Promise<void> {
    return this.#rename(object, setAsideLabel(object.label));
  }

  /**
   * Makes garbage of a page that no other names as replaced. Were it destroyed under its own label,
   * a cut could leave it looking like damage. False when the token will not rename it.
   */
  async retire(page: DataObject): Promise<boolean> {
    try {
      await this.#rename(page, spentLabel(page.label));
      return true;
    } catch (error) {
      await refusalCode(this.#card, error);
      return false;
    }
  }

  giveUpMissingPages(): void {
    for (const label of this.#missingPages) this.#roll.strikeOff(label);
    this.#callRoll();
  }

  #callRoll(): void {
    const missing = this.#roll.call(this.objects, this.pageKey?.tag);
    if (missing.join() !== this.#missingPages.join()) this.#snapshot = undefined;
    this.#missingPages = missing;
  }

  async #renamed(objects: readonly DataObject[]): Promise<Handle[]> {
    if (objects.length === 0) return [];
    const labels = await this.#card.readLabels(objects.map(({ handle }) => handle));
    return labels.flatMap(({ handle, label }) => (this.#byHandle.get(handle)?.label === label ? [] : handle));
  }

  async #rename(object: DataObject, label: string): Promise<void> {
    this.#roll.strikeOff(object.label);
    await this.#card.rename(object.handle, label);
    this.#add([{ ...object, label }]);
  }

  async #list(): Promise<void> {
    const handles = new Set(await this.#card.findData());
    const unread = [...handles].filter((handle) => !this.#byHandle.has(handle) || this.#doubtful.has(handle));
    const read = await this.#card.readData(unread);
    const doubtful = read.filter(
      ({ handle, label, value }) => (label === '' || !value) && !this.#byHandle.has(handle),
    );
    this.#doubtful = new Set(doubtful.map(({ handle }) => handle));
    this.#created = [];
    for (const handle of this.#byHandle.keys()) if (!handles.has(handle)) this.#forget(handle);
    this.#add(read);
  }

  async #loadKey(): Promise<void> {
    const labels = this.objects.map(({ label }) => parsePageLabel(label));
    const tags = new Set(labels.flatMap((label) => (label && 'keyTag' in label ? label.keyTag : [])));
    const before = this.pageKey?.fingerprint;
    this.#key = await loadTokenKey(this.#card, tags);
    if (this.pageKey?.fingerprint !== before) this.#add(this.objects);
  }

  #add(objects: readonly DataObject[]): void {
    for (const object of objects) {
      this.#byHandle.set(object.handle, identify(object, this.pageKey));
      this.#snapshot = undefined;
    }
  }

  #forget(handle: Handle): void {
    this.#byHandle.delete(handle);
    this.#snapshot = undefined;
  }
}
