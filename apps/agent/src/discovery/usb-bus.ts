import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';

const SMART_CARD_CLASS = '0b';

export interface UsbDevice {
  readonly vendorId: string;
  readonly productId: string;
  /** As the device reports it, with any padding. Empty when it has none. */
  readonly serial: string;
  /** Such as `/dev/bus/usb/001/004`. It changes each time the device is plugged in. */
  readonly devicePath: string;
  /** Such as `/sys/bus/usb/devices/1-2`. It names the port. */
  readonly portPath: string;
  readonly isSmartCard: boolean;
}

/** The USB devices in sysfs. It needs no udev, which a pod does not have. */
export class UsbBus {
  readonly #folder: string;
  #last: { fingerprint: string; devices: UsbDevice[] } | undefined;

  constructor(sysfsRoot: string) {
    this.#folder = join(sysfsRoot, 'bus/usb/devices');
  }

  async list(): Promise<UsbDevice[]> {
    // A machine without USB has no such folder.
    const names = await readdir(this.#folder).catch(() => []);
    const ports = names.filter((name) => /^\d+-[\d.]+$/.test(name));
    const numbers = await Promise.all(ports.map((port) => this.#read(port, 'devnum')));
    const fingerprint = [...names, ...numbers].join();
    if (this.#last?.fingerprint !== fingerprint) {
      this.#last = {
        fingerprint,
        devices: await Promise.all(ports.map((port) => this.#describe(port, names))),
      };
    }
    return this.#last.devices;
  }

  async #describe(port: string, names: string[]): Promise<UsbDevice> {
    const interfaces = names.filter((name) => name.startsWith(`${port}:`));
    const classes = await Promise.all(interfaces.map((name) => this.#read(name, 'bInterfaceClass')));
    const address = await Promise.all([this.#read(port, 'busnum'), this.#read(port, 'devnum')]);
    return {
      vendorId: await this.#read(port, 'idVendor'),
      productId: await this.#read(port, 'idProduct'),
      serial: await this.#read(port, 'serial'),
      devicePath: `/dev/bus/usb/${address.map((part) => part.padStart(3, '0')).join('/')}`,
      portPath: `/sys/bus/usb/devices/${port}`,
      isSmartCard: classes.includes(SMART_CARD_CLASS),
    };
  }

  async #read(name: string, attribute: string): Promise<string> {
    const text = await readFile(join(this.#folder, name, attribute), 'utf8').catch(() => '');
    return text.replace(/\n$/, '');
  }
}
