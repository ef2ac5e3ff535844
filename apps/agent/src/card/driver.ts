import * as graphene from 'graphene-pk11';
import type { CardKey, DataObject, Handle, LabelledObject, NewDataObject } from './card.ts';
import { describeSlot } from './describe-slot.ts';
import type { TokenInfo } from './token-info.ts';

const { KeyType, ObjectClass, SessionFlag, UserType } = graphene;
const P256 = Buffer.from('06082a8648ce3d030107', 'hex');
const CKS_RW_USER_FUNCTIONS = 3;
/** Large, so that a rescan's calls do not grow with the token. */
const FIND_BATCH = 16_384;

/** graphene's errors differ in shape from call to call, but each has the code in its message. */
export function errorCode(error: unknown): string | undefined {
  return /CKR_\w+/.exec(String(error))?.[0];
}

/** The blocking PKCS#11 calls for one token. It runs only in the token process. */
export class Driver {
  #module: graphene.Module | undefined;
  #session: graphene.Session | undefined;
  #allowsPrivateData = true;

  load(library: string): void {
    this.#module = graphene.Module.load(library);
  }

  /** Starts the module afresh, since only that shows a replugged token or drops OpenSC's cache. */
  listTokens(): TokenInfo[] {
    this.finalize();
    this.#loaded.initialize();
    return this.#loaded.lib.C_GetSlotList(true).flatMap((slot) => {
      try {
        return [describeSlot(new graphene.Slot(slot, this.#loaded, this.#loaded.lib))];
      } catch {
        // A slot that does not answer must not hide the others.
        return [];
      }
    });
  }

  finalize(): void {
    this.#session = undefined;
    try {
      this.#loaded.finalize();
    } catch {
      // It was not initialised, or its token has gone.
    }
  }

  /** The token as it is now, with its current count of PIN tries. */
  describe(slotId: number): TokenInfo {
    const slot = this.#slot(slotId);
    // OpenSC describes a token that has gone from its cache.
    if (!(slot.flags & graphene.SlotFlag.TOKEN_PRESENT)) throw new Error('CKR_TOKEN_NOT_PRESENT');
    return describeSlot(slot);
  }

  openSession(token: TokenInfo): void {
    this.#session = this.#slot(token.slotId).open(SessionFlag.SERIAL_SESSION | SessionFlag.RW_SESSION);
    this.#allowsPrivateData = token.profile.kind !== 'yubihsm';
  }

  login(pin: string, user: 'USER' | 'SO'): void {
    this.#open.login(pin, UserType[user]);
  }

  setPin(oldPin: string, newPin: string): void {
    this.#open.setPin(oldPin, newPin);
  }

  initPin(pin: string): void {
    this.#open.initPin(pin);
  }

  initToken(slotId: number, soPin: string, label: string): void {
    // graphene's own `initToken` throws after succeeding, and does not pad the label.
    const padded = label + ' '.repeat(32 - Buffer.byteLength(label));
    this.#loaded.lib.C_InitToken(this.#slot(slotId).handle, soPin, padded);
  }

  /**
   * No one call proves it. OpenSC 0.23 keeps a session "logged in" when its card is gone, and only random
   * bytes must come from the card; SoftHSM looks for its token only when asked to describe it.
   */
  probe(): void {
    const { lib, handle, slot } = this.#open;
    if (lib.C_GetSessionInfo(handle).state !== CKS_RW_USER_FUNCTIONS)
      throw new Error('CKR_USER_NOT_LOGGED_IN');
    if (lib.C_GetTokenInfo(slot.handle).flags & graphene.TokenFlag.RNG) this.#open.generateRandom(8);
  }

  findData(): Handle[] {
    return this.#find({ class: ObjectClass.DATA });
  }

  countObjects(): number {
    return this.#find({}).length;
  }

  readData(handles: readonly Handle[]): DataObject[] {
    return handles.flatMap((handle) => this.#read(handle) ?? []);
  }

  readLabels(handles: readonly Handle[]): LabelledObject[] {
    return handles.flatMap((handle) => this.#readUnlessGone<LabelledObject>(handle, { label: null }) ?? []);
  }

  createData(object: NewDataObject): Handle {
    const created = this.#open.create({
      class: ObjectClass.DATA,
      token: true,
      ...(this.#allowsPrivateData && { private: true, modifiable: true }),
      ...object,
    });
    return created.handle.toString('hex');
  }

  destroy(handle: Handle): void {
    this.#object(handle).destroy();
  }

  rename(handle: Handle, label: string): void {
    this.#object(handle).setAttribute({ label });
  }

  findKeys(label: string): CardKey[] {
    return this.#find({ class: ObjectClass.PRIVATE_KEY, keyType: KeyType.EC, label }).map((handle) => {
      return { handle, id: this.#object(handle).getAttribute({ id: null }).id as Buffer };
    });
  }

  generateKey(label: string, id: Buffer): void {
    const both = { keyType: KeyType.EC, token: true, derive: true, label, id };
    this.#open.generateKeyPair(
      graphene.KeyGenMechanism.EC,
      { ...both, private: false, paramsEC: P256 },
      { ...both, sensitive: true, extractable: false },
    );
  }

  derive(key: Handle, peerPoint: Buffer): Buffer {
    const secret = this.#open.deriveKey(
      { name: 'ECDH1_DERIVE', params: new graphene.EcdhParams(graphene.EcKdf.NULL, null, peerPoint) },
      new graphene.Key(this.#object(key)),
      {
        class: ObjectClass.SECRET_KEY,
        keyType: KeyType.GENERIC_SECRET,
        token: false,
        sensitive: false,
        extractable: true,
        valueLen: 32,
      },
    );
    const value = secret.getAttribute({ value: null }).value as Buffer;
    secret.destroy();
    return value;
  }

  #read(handle: Handle): DataObject | undefined {
    const names = { label: null, application: null };
    try {
      return this.#readUnlessGone<DataObject>(handle, { ...names, value: null });
    } catch {
      this.probe();
      const named = this.#readUnlessGone<DataObject>(handle, names);
      return named && { ...named, value: undefined };
    }
  }

  #readUnlessGone<Read>(handle: Handle, template: graphene.ITemplate): Read | undefined {
    try {
      return { handle, ...this.#object(handle).getAttribute(template) } as Read;
    } catch (error) {
      // Only a label proves that an object has gone: OpenSC still lists one whose value it has lost.
      if (errorCode(error) !== 'CKR_OBJECT_HANDLE_INVALID' || 'value' in template) throw error;
      this.probe();
      return undefined;
    }
  }

  #find(template: graphene.ITemplate): Handle[] {
    const { lib, handle: session } = this.#open;
    const found: Buffer[] = [];
    // `token` also leaves out an object that another process is still making on SoftHSM.
    lib.C_FindObjectsInit(session, graphene.Template.toPkcs11({ ...template, token: true }));
    try {
      for (let batch; (batch = lib.C_FindObjects(session, FIND_BATCH)).length > 0;) found.push(...batch);
    } finally {
      lib.C_FindObjectsFinal(session);
    }
    // A search succeeds, empty or from a cache, on a token that has gone.
    this.probe();
    return found.map((handle) => handle.toString('hex'));
  }

  #object(handle: Handle): graphene.SessionObject {
    return new graphene.SessionObject(Buffer.from(handle, 'hex'), this.#open, this.#loaded.lib);
  }

  #slot(slotId: number): graphene.Slot {
    const handle = Buffer.alloc(8);
    handle.writeUInt32LE(slotId);
    return new graphene.Slot(handle, this.#loaded, this.#loaded.lib);
  }

  get #loaded(): graphene.Module {
    if (!this.#module) throw new Error('CKR_CRYPTOKI_NOT_INITIALIZED');
    return this.#module;
  }

  get #open(): graphene.Session {
    if (!this.#session) throw new Error('CKR_SESSION_CLOSED');
    return this.#session;
  }
}
