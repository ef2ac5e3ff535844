import { randomBytes } from 'node:crypto';
import { closeSync, existsSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { runCommand } from '../run-command.ts';
import {
  ANY_CALL,
  BROKEN_VALUE,
  CALLS,
  cardModelModule,
  COUNTERS,
  CUT_POINTS,
  FIELDS,
  MUTATING_CALLS,
  STATE_BYTES,
  textOffset,
  TEXTS,
} from './card-model-module.ts';
import type { TokenObject } from './object-process.ts';
import { SoftToken, type ObjectChanges } from './soft-token.ts';

type Field = (typeof FIELDS)[number];
export type Call = (typeof CALLS)[number];
type CallCounts = Record<(typeof COUNTERS)[number] | 'mutating', number>;

export interface CardOptions {
  readonly kind?: 'pico' | 'nitrokey';
  /** The USB serial, which the reader's name shows. */
  readonly serial?: string;
  /** Has no PIN until it is provisioned. */
  readonly blank?: boolean;
  /** Keys count too. Further creates succeed, and nothing is stored. */
  readonly maxObjects?: number;
}

/**
 * A SoftHSM token that, through `module`, behaves as OpenSC does with a real card: it has three PIN tries,
 * cuts labels at 254 bytes and values past 4,032, refuses empty values, and answers searches from what it
 * read at login, even when unplugged. Its state is in a file, so it outlives the processes that use it.
 */
export class ModelCard extends SoftToken {
  override readonly module: string;
  /** The agent's name for it. */
  readonly serial: string;
  readonly #stateFile: string;

  constructor(token: SoftToken, module: string, serial: string, stateFile: string) {
    super(token.folder, { pin: token.pin, lockFolder: token.env.HSM_LOCK_DIR });
    this.module = module;
    this.serial = serial;
    this.#stateFile = stateFile;
  }

  get triesLeft(): number {
    return this.#get('triesLeft');
  }

  set triesLeft(tries: number) {
    this.#set('triesLeft', tries);
  }

  /** False after `unplug` or a cut. */
  get isPlugged(): boolean {
    return this.#get('unplugged') === 0;
  }

  override async unplug(): Promise<void> {
    this.#set('unplugged', 1);
  }

  /** A connection from before stays dead. A cut that has not fallen is called off. */
  override async plug(): Promise<void> {
    this.#set('cutAt', 0);
    if (!this.isPlugged) this.#set('plugs', this.#get('plugs') + 1);
    this.#set('unplugged', 0);
  }

  /** Pulls the plug at the `nth` mutating call from now. `inside` a destroy, it leaves a broken object. */
  cutAt(nth: number, point: keyof typeof CUT_POINTS = 'before'): void {
    this.#set('cutPoint', CUT_POINTS[point]);
    this.#set('cutAt', nth);
  }

  /** The next creates report success and read back from the cache, but the card keeps nothing, or half. */
  failWrites(count: number, how: 'lost' | 'truncated' = 'lost'): void {
    this.#set('truncatesWrites', Number(how === 'truncated'));
    this.#set('failedWrites', count);
  }

  /** Makes an object unreadable and impossible to destroy, as a cut inside its destruction does. */
  async breakObject(label: string): Promise<void> {
    const broken = { label, application: 'hsm-secrets-operator', value: Buffer.from(BROKEN_VALUE) };
    await this.reachObjects({ destroyLabels: [label], create: [broken] });
  }

  /** Blocks this call, or any on a session, until `resume`. */
  hang(call?: Call): void {
    this.#set('hangIn', call ? FIELDS.indexOf(call) : ANY_CALL);
  }

  resume(): void {
    this.#set('hangIn', 0);
  }

  /** Kills the process that next makes this call, or any on a session. */
  crash(call?: Call): void {
    this.#set('crashIn', call ? FIELDS.indexOf(call) : ANY_CALL);
  }

  /** Slows each call that goes to the card. */
  setLatency(milliseconds: number): void {
    this.#set('latencyMs', milliseconds);
  }

  /** What any other OpenSC program does by touching the card. */
  endLogin(): void {
    this.#set('loginsEnded', this.#get('loginsEnded') + 1);
  }

  /** Calls by every process since `resetCounts`. */
  counts(): CallCounts {
    const mutating = MUTATING_CALLS.reduce((sum, call) => sum + this.#get(call), 0);
    return { ...Object.fromEntries(COUNTERS.map((name) => [name, this.#get(name)])), mutating } as CallCounts;
  }

  resetCounts(): void {
    for (const name of COUNTERS) this.#set(name, 0);
  }

  /** Changes come from another program, so they end the login. Reading is the test's own look, and does not. */
  protected override async reachObjects(changes: ObjectChanges): Promise<TokenObject[]> {
    const objects = await super.reachObjects(changes);
    if (!changes.read) this.endLogin();
    return objects;
  }

  #get(field: Field): number {
    return readFileSync(this.#stateFile).readInt32LE(4 * FIELDS.indexOf(field));
  }

  #set(field: Field, value: number): void {
    const file = openSync(this.#stateFile, 'r+');
    writeSync(file, Int32Array.of(value), 0, 4, 4 * FIELDS.indexOf(field));
    closeSync(file);
  }
}

/** Puts the card model over a token. In a folder with several, each call takes one that has no model yet. */
export async function modelCard(token: SoftToken, options: CardOptions = {}): Promise<ModelCard> {
  const {
    kind = 'pico',
    serial = randomBytes(8).toString('hex').toUpperCase(),
    blank = false,
    maxObjects = 125,
  } = options;
  const { stdout } = await runCommand('softhsm2-util', ['--show-slots'], { env: token.env });
  const stateFile = stdout
    .split(/^Slot /m)
    .filter((slot) => /Initialized: +yes/.test(slot))
    .map((slot) => `${token.conf}.card-${parseInt(slot)}`)
    .find((path) => !existsSync(path));
  if (!stateFile) throw new Error(`Every token in ${token.folder} has a model already`);

  const texts = {
    pico: {
      reader: `Pico Key (${serial}) 00 00`,
      serial: 'ESPICOHSMTR',
      label: 'Pico-HSM',
      manufacturer: 'Pol Henarejos',
    },
    nitrokey: {
      reader: `Nitrokey HSM (${serial}) 00 00`,
      serial,
      label: 'SmartCard-HSM',
      manufacturer: 'www.CardContact.de',
    },
  }[kind];
  const numbers: Partial<Record<Field, number>> = { triesLeft: 3, blank: Number(blank), maxObjects };
  const state = Buffer.alloc(STATE_BYTES);
  FIELDS.forEach((name, index) => state.writeInt32LE(numbers[name] ?? 0, 4 * index));
  TEXTS.forEach((name, index) => state.write(texts[name], textOffset(index)));
  const module = await cardModelModule();
  writeFileSync(stateFile, state);
  return new ModelCard(token, module, serial, stateFile);
}
