import {
  CardError,
  type Card,
  type CardKey,
  type CardProfile,
  type DataObject,
  type Handle,
  type LabelledObject,
  type NewDataObject,
} from './card.ts';
import { confirmBlank } from './confirm-blank.ts';
import { isOpenSc } from './opensc.ts';
import { checkPinLength, checkTriesLeft, PinError, presentPin } from './pin-rules.ts';
import type { SupervisedDriver } from './supervised-driver.ts';
import { isSmartCardHsm, type TokenInfo } from './token-info.ts';

/** Few enough that a slow card reads them within one call's deadline. */
const READ_BATCH = 16;

/** Connecting to a real card takes seconds, so a connection this new and unused is not made again. */
const FRESH_MS = 2000;

/** Lists a module's tokens afresh and picks ours by identity. Throws `CKR_TOKEN_NOT_PRESENT` without it. */
export type Locate = () => Promise<TokenInfo>;

interface LoginTerms {
  readonly allowFinalTry?: boolean;
  readonly onlyIfTriesFull?: boolean;
}

async function inBatches<Read>(handles: readonly Handle[], read: (batch: Handle[]) => Promise<Read[]>) {
  const objects: Read[] = [];
  for (let start = 0; start < handles.length; start += READ_BATCH) {
    objects.push(...(await read(handles.slice(start, start + READ_BATCH))));
  }
  return objects;
}

/** One token, and the PIN that it last accepted. No other PIN is ever sent unasked. */
export class Pkcs11Card implements Card {
  readonly #driver: SupervisedDriver;
  readonly #locate: Locate;
  #token: TokenInfo;
  #acceptedPin: string | undefined;
  #freshUntil = performance.now() + FRESH_MS;

  /** `token` is what the driver has just listed. */
  constructor(driver: SupervisedDriver, locate: Locate, token: TokenInfo) {
    this.#driver = driver;
    this.#locate = locate;
    this.#token = token;
  }

  get token(): TokenInfo {
    return this.#token;
  }

  get profile(): CardProfile {
    return this.#token.profile;
  }

  get hasPin(): boolean {
    return this.#acceptedPin !== undefined;
  }

  /** Reads the token's state again, on the same connection. */
  async refresh(): Promise<void> {
    try {
      this.#token = await this.#driver.call('describe', this.#token.slotId);
    } catch (error) {
      this.#freshUntil = 0;
      throw error;
    }
  }

  forgetPin(): void {
    this.#acceptedPin = undefined;
  }

  /** Spends at most one try. Throws `PinError` for a PIN that was refused or withheld. */
  async login(pin: string, terms: LoginTerms = {}): Promise<void> {
    // On an open login, a token answers "already logged in" to any PIN.
    await this.logout();
    await this.#login(pin, terms);
  }

  /** Ends the login, forgets the PIN and reads the token's state again. */
  async logout(): Promise<void> {
    this.#acceptedPin = undefined;
    if (performance.now() < this.#freshUntil) return this.refresh();
    this.#token = await this.#locate();
    this.#freshUntil = performance.now() + FRESH_MS;
  }

  async reconnect(): Promise<void> {
    const pin = this.#acceptedPin;
    if (pin === undefined) throw new CardError('reconnect', 'CKR_USER_NOT_LOGGED_IN');
    const { serial } = this.#token;
    this.#token = await this.#locate();
    if (this.#token.serial !== serial) {
      this.#acceptedPin = undefined;
      throw new PinError('NOT_TRIED', 'The reader now holds another card');
    }
    await this.#login(pin, {});
  }

  async changePin(newPin: string): Promise<void> {
    const pin = this.#acceptedPin;
    if (pin === undefined) throw new CardError('changePin', 'CKR_USER_NOT_LOGGED_IN');
    await this.refresh();
    checkPinLength(this.#token, newPin);
    checkTriesLeft('PIN', this.#token.pinTries);
    // If the call is cut, nobody knows which PIN the token has.
    this.#acceptedPin = undefined;
    try {
      await presentPin('PIN', this.#driver.call('setPin', pin, newPin));
      this.#acceptedPin = newPin;
    } catch (error) {
      if (error instanceof PinError && error.outcome === 'NOT_TRIED') this.#acceptedPin = pin;
      throw error;
    }
  }

  /** Sets the user PIN with the SO PIN. The token must be freshly logged out, and is left so. */
  async unblock(soPin: string, pin: string): Promise<void> {
    checkPinLength(this.#token, pin);
    checkTriesLeft('SO PIN', this.#token.soPinTries);
    this.#checkSoPin(soPin);
    try {
      await this.#openSession();
      await presentPin('SO PIN', this.#driver.call('login', soPin, 'SO'));
      await presentPin('SO PIN', this.#driver.call('initPin', pin));
    } finally {
      await this.logout();
    }
  }

  /** Initialises the token if, on a fresh connection, it has no user PIN. */
  async provision(soPin: string, pin: string, label: string): Promise<void> {
    await this.logout();
    if (!this.#token.blank) throw new PinError('NOT_TRIED', 'The token is not blank');
    checkPinLength(this.#token, pin);
    this.#checkSoPin(soPin);
    const { module, env } = this.#driver.options;
    if (isOpenSc(module)) await confirmBlank(this.#token, env);
    // A label crashes a Pico, and a blank one cannot be told from OpenSC's other cards for certain.
    const safeLabel = this.profile.caches ? '' : label.replaceAll(/[^ -~]/g, '').slice(0, 32);
    this.#freshUntil = 0;
    // With no label, OpenSC initialises the card and then reports a failure. So the card has the last word.
    const failure = await this.#driver
      .call('initToken', this.#token.slotId, soPin, safeLabel)
      .catch((error: unknown) => error);
    await this.logout();
    if (failure && this.#token.blank) throw failure;
    await this.unblock(soPin, pin);
  }

  probe(): Promise<void> {
    return this.#driver.call('probe');
  }

  findData(): Promise<Handle[]> {
    return this.#driver.call('findData');
  }

  countObjects(): Promise<number> {
    return this.#driver.call('countObjects');
  }

  readData(handles: readonly Handle[]): Promise<DataObject[]> {
    return inBatches(handles, (batch) => this.#driver.call('readData', batch));
  }

  readLabels(handles: readonly Handle[]): Promise<LabelledObject[]> {
    return inBatches(handles, (batch) => this.#driver.call('readLabels', batch));
  }

  createData(object: NewDataObject): Promise<Handle> {
    return this.#driver.call('createData', object);
  }

  destroy(handle: Handle): Promise<void> {
    return this.#driver.call('destroy', handle);
  }

  rename(handle: Handle, label: string): Promise<void> {
    return this.#driver.call('rename', handle, label);
  }

  findKeys(label: string): Promise<CardKey[]> {
    return this.#driver.call('findKeys', label);
  }

  generateKey(label: string, id: Buffer): Promise<void> {
    return this.#driver.call('generateKey', label, id);
  }

  derive(key: Handle, peerPoint: Buffer): Promise<Buffer> {
    return this.#driver.call('derive', key, peerPoint);
  }

  async #login(pin: string, { allowFinalTry, onlyIfTriesFull }: LoginTerms): Promise<void> {
    await this.#openSession();
    // The PIN is kept only once the token has said yes, so a rejected or cut attempt is never repeated.
    this.#acceptedPin = undefined;
    if (this.#token.blank) throw new PinError('NOT_TRIED', 'The token is blank: it has no PIN yet');
    checkTriesLeft('PIN', this.#token.pinTries, allowFinalTry);
    if (onlyIfTriesFull && this.#token.pinTries !== 'FULL') {
      throw new PinError('NOT_TRIED', 'The token shows a failed try, which may have been this PIN');
    }
    checkPinLength(this.#token, pin);
    try {
      await presentPin('PIN', this.#driver.call('login', pin, 'USER'));
    } catch (error) {
      // The verdict matters more than the new count of tries.
      if (error instanceof PinError) await this.refresh().catch(() => {});
      throw error;
    }
    this.#acceptedPin = pin;
    this.#token = { ...this.#token, pinTries: 'FULL' };
  }

  #openSession(): Promise<void> {
    this.#freshUntil = 0;
    return this.#driver.call('openSession', this.#token);
  }

  #checkSoPin(soPin: string): void {
    if (isSmartCardHsm(this.profile.kind) && !/^[\da-f]{16}$/i.test(soPin)) {
      throw new PinError('NOT_TRIED', "This token's SO PIN is 16 hexadecimal digits");
    }
  }
}
