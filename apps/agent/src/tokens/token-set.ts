import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import type { ConfigureRequest, DeviceFault, DeviceSettings } from '@hsm/protocol/agent';
import type { Log } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import { SerialQueue } from '../card/serial-queue.ts';
import { SupervisedDriver } from '../card/supervised-driver.ts';
import { tokenName } from '../card/token-info.ts';
import type { Config } from '../config.ts';
import { ModuleScanner } from '../discovery/module-scanner.ts';
import {
  libraryOf,
  looksAt,
  selectTokens,
  usesUsb,
  type Selection,
  type Sighting,
} from '../discovery/select-tokens.ts';
import { UsbBus, type UsbDevice } from '../discovery/usb-bus.ts';
import { recordCall } from './call-metrics.ts';
import { Reports } from './reports.ts';
import { TokenConnection } from './token-connection.ts';
import { tokenStatus } from './token-status.ts';
import { absentError, TokenWorker } from './token-worker.ts';

const POLL_INTERVAL_MS = 1000;

interface Tracked extends Sighting {
  readonly worker: TokenWorker;
}

/** Keeps one worker for each token that this node's devices select, and reports on them. */
export class TokenSet {
  readonly reports: Reports;
  readonly #config: Config;
  readonly #signal: AbortSignal;
  readonly #bus: UsbBus;
  readonly #scanners = new Map<string, ModuleScanner>();
  readonly #tracked = new Map<string, Tracked>();
  /** Workers and scanners that are letting go of their tokens, by serial or library. */
  readonly #closing = new Map<string, Promise<void>>();
  /** Keeps settings, and looks at the bus, from overtaking one another. */
  readonly #updates = new SerialQueue();
  #settings: ConfigureRequest = { devices: [], revision: '' };
  #usbDevices: UsbDevice[] = [];
  #revision = '';

  constructor(config: Config, log: Log, signal: AbortSignal) {
    this.reports = new Reports(log);
    this.#config = config;
    this.#signal = signal;
    this.#bus = new UsbBus(config.sysfsRoot);
  }

  configure(settings: ConfigureRequest): Promise<void> {
    return this.#updates.run(() => this.#update(settings));
  }

  /** Throws unless a device selects this token. */
  worker(serial: string): TokenWorker {
    const worker = this.#tracked.get(serial)?.worker;
    if (!worker?.device) throw absentError(serial);
    return worker;
  }

  /** Follows the USB bus until the signal aborts, then lets go of every token. */
  async run(): Promise<void> {
    while (!this.#signal.aborted) {
      await this.#updates.run(() => this.#update(this.#settings));
      await pause(POLL_INTERVAL_MS, this.#signal);
    }
    this.#reconcile();
    await Promise.all(this.#closing.values());
  }

  async #update(settings: ConfigureRequest): Promise<void> {
    if (settings.devices.some(usesUsb)) this.#usbDevices = await this.#bus.list();
    this.#settings = settings;
    this.#reconcile();
  }

  #reconcile(): void {
    const configured = this.#signal.aborted ? [] : this.#settings.devices;
    const devices = configured.filter(
      (device) => isAbsolute(libraryOf(device)) && existsSync(libraryOf(device)),
    );
    this.#updateScanners(new Set(devices.filter((device) => !usesUsb(device)).map(libraryOf)));
    const sightings = [...this.#usbSightings(devices), ...this.#moduleSightings()];
    const selection = selectTokens(devices, sightings);
    const allStarted = this.#updateWorkers(sightings, selection);

    const tracked = [...this.#tracked.values()].toSorted((a, b) => (a.serial < b.serial ? -1 : 1));
    if (allStarted && this.#scanners.values().every(({ tokens }) => tokens))
      this.#revision = this.#settings.revision;
    const tokens = tracked.flatMap(({ worker, usb }) => tokenStatus(worker, usb) ?? []);
    const libraryFaults = configured.flatMap(
      (device) => this.#libraryFault(device, devices.includes(device)) ?? [],
    );
    const indexes = tracked.flatMap(({ serial, worker: { phase } }) =>
      phase.is === 'ready' ? [[serial, phase.snapshot.index] as const] : [],
    );
    this.reports.publish(
      { revision: this.#revision, tokens, faults: [...libraryFaults, ...selection.faults] },
      new Map(indexes),
    );
  }

  #updateScanners(libraries: Set<string>): void {
    for (const [library, scanner] of this.#scanners) {
      if (libraries.has(library)) continue;
      this.#scanners.delete(library);
      this.#close(library, scanner);
    }
    for (const library of libraries.difference(this.#scanners)) {
      const driver = new SupervisedDriver({
        module: library,
        deadlineMs: this.#config.deadlineMs,
        onCall: recordCall,
      });
      this.#scanners.set(library, new ModuleScanner(driver, () => this.#reconcile()));
    }
  }

  #usbSightings(devices: DeviceSettings[]): Sighting[] {
    return this.#usbDevices.flatMap((usb) => {
      const device = devices.find((each) => looksAt(each, usb));
      if (!device) return [];
      const serial = usb.serial.trim();
      const worker = this.#tracked.get(serial)?.worker;
      return [
        { serial, library: libraryOf(device), usb, token: worker?.token, holder: worker?.device?.name },
      ];
    });
  }

  #moduleSightings(): Sighting[] {
    return [...this.#scanners].flatMap(([library, { tokens = [] }]) => {
      const found = new Map<string, Sighting>(
        tokens.map((token) => [tokenName(token), { serial: tokenName(token), library, token }]),
      );
      // SoftHSM always shows a spare slot with nothing in it.
      found.delete('');
      // One scan that misses a token is not its own worker's word that it has gone.
      for (const { serial, worker, usb, token, library: own } of this.#tracked.values()) {
        if (usb || own !== library || (worker.phase.is === 'absent' && !found.has(serial))) continue;
        found.set(serial, {
          serial,
          library,
          token: found.get(serial)?.token ?? token,
          holder: worker.device?.name,
        });
      }
      return [...found.values()];
    });
  }

  /** Returns whether every token has had its first chance to answer. */
  #updateWorkers(sightings: Sighting[], { chosen }: Selection): boolean {
    // A USB device needs a worker before it is chosen, since the choice can depend on what its token says.
    const wanted = new Map(
      sightings.filter(({ usb, serial }) => usb && serial).map((each) => [each.serial, each]),
    );
    for (const [serial, { sighting }] of chosen) wanted.set(serial, sighting);

    for (const [serial, { worker, library, usb }] of this.#tracked) {
      const sighting = wanted.get(serial);
      const samePlug = sighting?.library === library && sighting.usb?.devicePath === usb?.devicePath;
      const sameOwner = !worker.device || worker.device.name === chosen.get(serial)?.device.name;
      if (samePlug && sameOwner) continue;
      this.#tracked.delete(serial);
      this.#close(serial, worker);
    }
    for (const [serial, sighting] of wanted) {
      if (this.#closing.has(serial)) continue;
      const { worker } = this.#tracked.get(serial) ?? this.#track(sighting);
      worker.device = chosen.get(serial)?.device;
    }
    return wanted
      .keys()
      .every((serial) => (this.#tracked.get(serial)?.worker.phase.is ?? 'starting') !== 'starting');
  }

  #track(sighting: Sighting): Tracked {
    const connection = new TokenConnection(sighting, this.#bus, this.#config);
    const tracked = {
      ...sighting,
      worker: new TokenWorker(sighting.serial, connection, () => this.#reconcile()),
    };
    this.#tracked.set(sighting.serial, tracked);
    return tracked;
  }

  #close(name: string, holder: TokenWorker | ModuleScanner): void {
    const closed = holder.close().then(() => {
      this.#closing.delete(name);
      this.#reconcile();
    });
    this.#closing.set(name, closed);
  }

  #libraryFault(device: DeviceSettings, exists: boolean): DeviceFault | undefined {
    const library = libraryOf(device);
    if (!exists) {
      const message = `The PKCS#11 library ${library} is not in the agent's container. Correct libraryPath, or mount it`;
      return { device: device.name, reason: 'LibraryNotFound', message };
    }
    const failure = usesUsb(device) ? undefined : this.#scanners.get(library)?.failure;
    return failure === undefined
      ? undefined
      : {
          device: device.name,
          reason: 'LibraryFailed',
          message: `The PKCS#11 library ${library} does not work: ${failure}`,
        };
  }
}
