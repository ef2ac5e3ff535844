import { writeFile } from 'node:fs/promises';
import { locator } from '../card/open-card.ts';
import type { Locate } from '../card/pkcs11-card.ts';
import type { SupervisedDriver } from '../card/supervised-driver.ts';
import { readerSerial, type TokenInfo } from '../card/token-info.ts';
import type { UsbBus } from './usb-bus.ts';

/** Whether a slot is the USB device with this serial. `visible` are the other readers that the module can see. */
export function isUsbToken(token: TokenInfo, serial: string, visible: readonly string[]): boolean {
  const named = readerSerial(token);
  if (named?.whole) return named.serial === serial;
  if (named)
    return serial.startsWith(named.serial) && !visible.some((other) => other.startsWith(named.serial));
  // A vendor's module names no reader, and a YubiHSM pads its USB serial with zeros.
  const unpadded = (text: string) => text.replace(/^0+/, '');
  return token.serial !== '' && unpadded(token.serial) === unpadded(serial);
}

/**
 * Finds the token in the USB device with this serial. OpenSC selects the applet on every card that it sees,
 * which ends other processes' logins, so with `openScConf` it is told to ignore the other readers.
 */
export function usbLocator(
  driver: SupervisedDriver,
  bus: UsbBus,
  serial: string,
  openScConf?: string,
): Locate {
  return async () => {
    const readers = (await bus.list()).filter((usb) => usb.isSmartCard);
    const others = readers.map((usb) => usb.serial).filter((other) => other.trim() !== serial);
    // A device chooses its own serial, so only plain ones go into a configuration file.
    const ignored = openScConf ? others.filter((other) => /^[\w .:-]+$/.test(other)) : [];
    if (openScConf) {
      const names = ignored.map((other) => `"(${other})"`).join(', ');
      const settings = `${names && `ignored_readers = ${names};`} framework pkcs15 { use_file_caching = false; }`;
      await writeFile(openScConf, `app default { ${settings} }\n`);
    }
    const visible = others.filter((other) => !ignored.includes(other));
    return locator(driver, (token) => isUsbToken(token, serial, visible))();
  };
}
