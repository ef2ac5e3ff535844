import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { locator } from '../card/open-card.ts';
import { isOpenSc } from '../card/opensc.ts';
import { Pkcs11Card, type Locate } from '../card/pkcs11-card.ts';
import { SupervisedDriver } from '../card/supervised-driver.ts';
import { tokenName, type TokenInfo } from '../card/token-info.ts';
import { lockToken } from '../card/token-lock.ts';
import type { Config } from '../config.ts';
import type { Sighting } from '../discovery/select-tokens.ts';
import type { UsbBus } from '../discovery/usb-bus.ts';
import { usbLocator } from '../discovery/usb-locator.ts';
import { recordCall } from './call-metrics.ts';

/** What the agent holds for one token: its process, its locks and its card. */
export class TokenConnection {
  /** Told when `stalled` changes. */
  onStall: (() => void) | undefined;
  readonly #serial: string;
  readonly #lockFolder: string;
  readonly #driver: SupervisedDriver;
  readonly #locate: Locate;
  readonly #resources = new AsyncDisposableStack();
  readonly #locked = new Set<string>();
  #isOpen = false;
  #card: Pkcs11Card | undefined;

  constructor({ serial, library, usb }: Sighting, bus: UsbBus, { deadlineMs, lockFolder }: Config) {
    const openScConf = usb && isOpenSc(library) ? join(tmpdir(), `opensc-${randomUUID()}.conf`) : undefined;
    // It may never have been written, and a file left behind does no harm.
    if (openScConf) this.#resources.defer(() => rm(openScConf).catch(() => {}));
    this.#serial = serial;
    this.#lockFolder = lockFolder;
    this.#driver = new SupervisedDriver({
      module: library,
      env: openScConf ? { OPENSC_CONF: openScConf } : {},
      deadlineMs,
      onCall: recordCall,
      onStall: () => this.onStall?.(),
    });
    this.#locate = usb
      ? usbLocator(this.#driver, bus, serial, openScConf)
      : locator(this.#driver, (token) => tokenName(token) === serial);
  }

  get stalled(): boolean {
    return this.#driver.stalled;
  }

  /** Unset until the token has answered. */
  get token(): TokenInfo | undefined {
    return this.#card?.token;
  }

  /** Unset until `open` has succeeded. */
  get card(): Pkcs11Card | undefined {
    return this.#isOpen ? this.#card : undefined;
  }

  async open(): Promise<Pkcs11Card> {
    await this.#lock(this.#serial, 'exclusive');
    const card = (this.#card ??= new Pkcs11Card(this.#driver, this.#locate, await this.#locate()));
    // `hsm-token` knows a USB token by this other name, which two of our tokens can share when it is cut short.
    await this.#lock(tokenName(card.token), 'shared');
    this.#isOpen = true;
    return card;
  }

  async close(): Promise<void> {
    await this.#driver.close();
    await this.#resources.disposeAsync();
  }

  async #lock(name: string, mode: 'exclusive' | 'shared'): Promise<void> {
    if (this.#locked.has(name)) return;
    this.#resources.use(await lockToken(this.#lockFolder, name, mode));
    this.#locked.add(name);
  }
}
