import type { DeviceSettings, LoginRequest } from '@hsm/protocol/agent';
import { agentError } from '@hsm/protocol/errors';
import { describeError } from '@hsm/runtime/log';
import { backoffMs, pause } from '@hsm/runtime/pause';
import { ServerError } from 'nice-grpc';
import { CardError } from '../card/card.ts';
import { PinError } from '../card/pin-rules.ts';
import type { Pkcs11Card } from '../card/pkcs11-card.ts';
import { SerialQueue } from '../card/serial-queue.ts';
import type { TokenInfo } from '../card/token-info.ts';
import { openStore } from '../store/open-store.ts';
import { PageRoll } from '../store/page-roll.ts';
import type { Store } from '../store/store.ts';
import { takeSnapshot, type Snapshot } from './snapshot.ts';
import type { TokenConnection } from './token-connection.ts';

const PROBE_INTERVAL_MS = 1000;
const MIN_RESCAN_MS = 2000;
/** Rescans come this much early, so that an outside change reaches its Secret within the interval. */
const DELIVERY_MS = 200;
/** How long a reconnect may go unreported. */
const PATIENCE_MS = 3000;
const RETRY_MS = 1500;
/** OpenSC shows a card that it failed to read as blank, until it connects again. */
const REREAD_BLANK_MS = 5000;
/** Each PIN check wears the card, so a token that keeps failing after its login is retried rarely. */
const MAX_RELOGIN_MS = 60_000;

const STALLED: Phase = { is: 'faulty', message: 'A call to the token is taking far longer than usual' };

export type Phase =
  | { readonly is: 'starting' }
  | { readonly is: 'absent' }
  | { readonly is: 'faulty'; readonly message: string }
  | { readonly is: 'loggedOut'; readonly message?: string }
  | { readonly is: 'ready'; readonly pinId?: string; readonly store: Store; readonly snapshot: Snapshot };

/** Looks after one token: probes, rescans and reconnects it, and runs what is asked of it one thing at a time. */
export class TokenWorker {
  readonly serial: string;
  /** The HSMDevice that selects it, if any does. */
  device: DeviceSettings | undefined;
  readonly #connection: TokenConnection;
  readonly #onChange: () => void;
  readonly #queue = new SerialQueue();
  readonly #stopping = new AbortController();
  /** The ways to refuse the writes that wait for their turn. */
  readonly #waiting = new Set<(refusal: Error) => void>();
  #phase: Phase = { is: 'starting' };
  #pinId: string | undefined;
  /** Outlasts faults and withheld PINs, so that an operator that was away still learns of it. */
  #rejectedPinId: string | undefined;
  /** Outlasts each store, since on OpenSC the program that removes a page also ends our login. */
  #roll = new PageRoll();
  #scannedAt = 0;
  #rereadAt = performance.now() + REREAD_BLANK_MS;
  #reconnects = 0;
  #reconnectedAt = -Infinity;
  #retryAt = 0;

  constructor(serial: string, connection: TokenConnection, onChange: () => void) {
    this.serial = serial;
    this.#connection = connection;
    this.#onChange = onChange;
    connection.onStall = () => this.#onStall();
    void this.#monitor();
  }

  /** A stalled token counts as faulty, so that another takes over while its call is given time to end. */
  get phase(): Phase {
    return this.#phase.is === 'ready' && this.#connection.stalled ? STALLED : this.#phase;
  }

  get token(): TokenInfo | undefined {
    return this.#connection.token;
  }

  get rejectedPinId(): string | undefined {
    return this.#rejectedPinId;
  }

  /** Throws unless the token is logged in and indexed. */
  ready(): Phase & { is: 'ready' } {
    if (this.#phase.is !== 'ready') throw this.#refusal();
    return this.#phase;
  }

  login({ pin, pinId, allowFinalTry, onlyIfTriesFull }: LoginRequest, signal: AbortSignal): Promise<void> {
    return this.#run(signal, async (card) => {
      if (card.hasPin) {
        if (pinId === this.#pinId) return;
        throw new PinError('NOT_TRIED', 'The token is already logged in with another PIN');
      }
      this.#pinId = pinId;
      // Provisioning can give the token a new name to lock.
      await this.#connection.open();
      await card.login(pin, { allowFinalTry, onlyIfTriesFull });
      this.#rejectedPinId = undefined;
      // The PIN was accepted, whatever becomes of the indexing.
      await this.#index(card).catch((error: unknown) => this.#fail(error));
    });
  }

  changePin(pin: string, pinId: string, signal: AbortSignal): Promise<void> {
    return this.#run(signal, async (card) => {
      const phase = this.ready();
      await card.changePin(pin);
      this.#pinId = pinId;
      this.#enter({ ...phase, pinId });
    });
  }

  reindex(signal: AbortSignal): Promise<void> {
    return this.#run(signal, async (card) => {
      this.ready();
      await card.reconnect();
      await this.#index(card);
    });
  }

  withStore<Result>(signal: AbortSignal, operate: (store: Store) => Promise<Result>): Promise<Result> {
    // Refused here too, so that the caller does not wait behind a reconnect or a stalled call.
    if (this.phase.is !== 'ready') throw this.#refusal();
    return new Promise((resolve, reject) => {
      this.#waiting.add(reject);
      void this.#run(signal, async () => {
        if (!this.#waiting.delete(reject)) throw this.#refusal();
        const result = await operate(this.ready().store);
        this.#publishStore();
        return result;
      })
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
    });
  }

  /** Ends the login, then runs something that needs none. */
  loggedOut(signal: AbortSignal, operate?: (card: Pkcs11Card) => Promise<void>): Promise<void> {
    return this.#run(signal, async (card) => {
      if (this.#phase.is === 'ready') this.#enter({ is: 'loggedOut' });
      // A PIN refused from here on is not the one that `Login` gave.
      this.#pinId = this.#rejectedPinId = undefined;
      await card.logout();
      await operate?.(card);
      this.#enter({ is: 'loggedOut' });
    });
  }

  /** Lets the operation under way finish, and refuses those that wait. */
  close(): Promise<void> {
    this.#stopping.abort();
    return this.#queue.run(() => this.#connection.close());
  }

  #run<Result>(signal: AbortSignal, operate: (card: Pkcs11Card) => Promise<Result>): Promise<Result> {
    return this.#queue.run(async () => {
      // A caller that gave up while waiting must not have its write land later.
      signal.throwIfAborted();
      const { card } = this.#connection;
      if (!card || this.#phase.is === 'absent' || this.#stopping.signal.aborted) throw this.#refusal();
      const wasReady = this.#phase.is === 'ready';
      try {
        return await operate(card);
      } catch (error) {
        if (error instanceof ServerError) throw error;
        if (error instanceof PinError && error.outcome === 'NOT_TRIED' && card.hasPin) throw error;
        await (wasReady ? this.#recover(error) : this.#fail(error));
        throw error;
      }
    });
  }

  #onStall(): void {
    if (this.phase === STALLED) {
      for (const refuse of this.#waiting) refuse(this.#refusal());
      this.#waiting.clear();
    }
    this.#onChange();
  }

  #refusal(): Error {
    const { phase } = this;
    if (phase.is === 'absent' || this.#stopping.signal.aborted) return absentError(this.serial);
    return agentError(
      'notReady',
      phase.is === 'faulty' ? phase.message : `Token ${this.serial} is not logged in`,
    );
  }

  async #monitor(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      await this.#queue.run(async () => (signal.aborted ? undefined : this.#check()));
      await pause(Math.min(PROBE_INTERVAL_MS, Math.max(this.#untilRescan() + 1, 0)), signal);
    }
  }

  async #check(): Promise<void> {
    const phase = this.#phase;
    const { card } = this.#connection;
    try {
      if (card && phase.is === 'ready') await this.#probe(card, phase.store);
      else if (card && phase.is === 'loggedOut') await this.#look(card).then(() => this.#enter(phase));
      else if (performance.now() >= this.#retryAt) await this.#reconnect();
    } catch (error) {
      await this.#recover(error);
    }
  }

  async #look(card: Pkcs11Card): Promise<void> {
    if (!card.token.blank || performance.now() < this.#rereadAt) return card.refresh();
    await card.logout();
    this.#rereadAt = performance.now() + REREAD_BLANK_MS;
  }

  async #probe(card: Pkcs11Card, store: Store): Promise<void> {
    await card.probe();
    if (this.#untilRescan() > 0) return;
    this.#scannedAt = performance.now();
    await store.rescan();
    this.#publishStore();
  }

  #untilRescan(): number {
    if (this.#phase.is !== 'ready') return Infinity;
    const interval = Math.max((this.device?.rescanSeconds ?? 0) * 1000, MIN_RESCAN_MS);
    return this.#scannedAt + interval - DELIVERY_MS - performance.now();
  }

  /** Most faults pass with one quiet reconnect: a crashed module, or a login that another program ended. */
  async #recover(error: unknown): Promise<void> {
    const hung = error instanceof CardError && error.code === 'MODULE_HUNG';
    if (hung || error instanceof PinError || performance.now() < this.#retryAt) this.#fail(error);
    else await this.#reconnect();
  }

  async #reconnect(): Promise<void> {
    const before = this.#phase;
    const impatience = setTimeout(() => {
      if (before.is !== 'absent' && before.is !== 'faulty')
        this.#enter({ is: 'faulty', message: 'Connecting to the token, which is slow to answer' });
    }, PATIENCE_MS);
    try {
      const card = await this.#connection.open();
      if (card.hasPin) {
        await card.reconnect();
        this.#countRelogin();
        await this.#index(card);
      } else {
        await card.logout();
        this.#enter(before.is === 'loggedOut' ? before : { is: 'loggedOut' });
      }
    } catch (error) {
      this.#fail(error);
    } finally {
      clearTimeout(impatience);
    }
  }

  #countRelogin(): void {
    const now = performance.now();
    this.#reconnects = now - this.#reconnectedAt > 2 * MAX_RELOGIN_MS ? 1 : this.#reconnects + 1;
    this.#reconnectedAt = now;
    this.#retryAt = now + backoffMs(this.#reconnects, 100, MAX_RELOGIN_MS);
  }

  async #index(card: Pkcs11Card): Promise<void> {
    this.#scannedAt = performance.now();
    const store = await openStore(card, { roll: this.#roll });
    this.#enter({ is: 'ready', pinId: this.#pinId, store, snapshot: takeSnapshot(store, undefined) });
  }

  #publishStore(): void {
    const phase = this.ready();
    const snapshot = takeSnapshot(phase.store, phase.snapshot);
    if (snapshot !== phase.snapshot) this.#enter({ ...phase, snapshot });
  }

  #fail(error: unknown): void {
    if (error instanceof PinError) {
      if (error.outcome === 'REJECTED') this.#rejectedPinId = this.#pinId;
      this.#enter({ is: 'loggedOut', message: error.message });
    } else if (error instanceof CardError && error.code === 'CKR_TOKEN_NOT_PRESENT') {
      // Whoever had it meanwhile may have changed its PIN, and its pages.
      this.#connection.card?.forgetPin();
      this.#roll = new PageRoll();
      this.#rejectedPinId = undefined;
      this.#reconnects = this.#retryAt = 0;
      this.#enter({ is: 'absent' });
    } else {
      this.#retryAt = Math.max(this.#retryAt, performance.now() + RETRY_MS);
      this.#enter({ is: 'faulty', message: describeError(error) });
    }
  }

  #enter(phase: Phase): void {
    this.#phase = phase;
    this.#onChange();
  }
}

export function absentError(serial: string): Error {
  return agentError('absent', `Token ${serial} is not plugged in`);
}
