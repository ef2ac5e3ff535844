import { matchesGlob } from 'node:path';
import type { DeviceFault, DeviceSettings, UsbSelector } from '@hsm/protocol/agent';
import { isOpenSc, OPENSC_MODULE } from '../card/opensc.ts';
import type { TokenInfo } from '../card/token-info.ts';
import type { UsbDevice } from './usb-bus.ts';

/** Pico HSM and Nitrokey HSM; current Pico firmware; SmartCard-HSM; YubiHSM 2. */
const HSM_USB_IDS = new Set(['20a0:4230', '2e8a:10fd', '04e6:5816', '1050:0030']);
const USB_PATH = /^\/(dev|sys)\/bus\/usb\//;

/** A token, or a USB device that may hold one, as seen through one library. */
export interface Sighting {
  readonly serial: string;
  readonly library: string;
  readonly usb?: UsbDevice;
  /** Unset until the token has answered. */
  readonly token?: TokenInfo | undefined;
  /** The device that has it now. */
  readonly holder?: string | undefined;
}

export interface Selection {
  readonly chosen: Map<string, { sighting: Sighting; device: DeviceSettings }>;
  readonly faults: DeviceFault[];
}

export function libraryOf({ libraryPath }: DeviceSettings): string {
  return libraryPath || OPENSC_MODULE;
}

/** Otherwise the device takes its tokens from the module's own list, as for a software or network HSM. */
export function usesUsb(device: DeviceSettings): boolean {
  return hasUsbSelector(device) || device.autoDiscovery || isOpenSc(libraryOf(device));
}

function hasUsbSelector({ usb, devicePath }: DeviceSettings): boolean {
  return usb.length > 0 || devicePath !== '';
}

function hasHsmId(usb: UsbDevice): boolean {
  return HSM_USB_IDS.has(`${usb.vendorId}:${usb.productId}`);
}

function matchesSelector({ vendorId, productId, serialNumber }: UsbSelector, usb: UsbDevice): boolean {
  const sameId = (wanted: string, found: string) =>
    wanted === '' || parseInt(wanted, 16) === parseInt(found, 16);
  return (
    sameId(vendorId, usb.vendorId) &&
    sameId(productId, usb.productId) &&
    (serialNumber === '' || serialNumber.trim() === usb.serial.trim())
  );
}

function isNamed(device: DeviceSettings, usb: UsbDevice): boolean {
  const atPath = [usb.devicePath, usb.portPath].some((path) => matchesGlob(path, device.devicePath));
  return (
    device.usb.some((selector) => matchesSelector(selector, usb)) ||
    (atPath && (usb.isSmartCard || hasHsmId(usb)))
  );
}

/** Whether the device's USB settings make it worth asking what token this is. */
export function looksAt(device: DeviceSettings, usb: UsbDevice): boolean {
  if (!usesUsb(device)) return false;
  const discovers = device.autoDiscovery || !hasUsbSelector(device);
  // OpenSC drives only smart cards.
  const mayBeToken = usb.isSmartCard || (hasHsmId(usb) && !isOpenSc(libraryOf(device)));
  return isNamed(device, usb) || (discovers && mayBeToken);
}

function isCandidate(device: DeviceSettings, { library, usb, token }: Sighting): boolean {
  if (library !== libraryOf(device)) return false;
  if (!usb) return !usesUsb(device) && (device.slotId === 0 || device.slotId === token?.slotId);
  if (!looksAt(device, usb)) return false;
  if (isNamed(device, usb)) return true;
  // Discovery alone must not send a PIN to somebody's YubiKey or identity card.
  return hasHsmId(usb) || (token !== undefined && token.profile.kind !== 'generic');
}

function hasLabel({ tokenLabel }: DeviceSettings, { token }: Sighting): boolean {
  if (tokenLabel === '' || token?.blank) return true;
  // OpenSC adds the suffix in some releases and not in others.
  const bare = (label: string) => label.replace(/ \(UserPIN\)$/, '');
  return token !== undefined && bare(token.label) === bare(tokenLabel);
}

function faultOf(
  device: DeviceSettings,
  leftOut: Sighting[],
  chosenCount: number,
): Omit<DeviceFault, 'device'> | undefined {
  const nameless = leftOut.find(({ serial }) => serial === '');
  if (nameless) {
    return {
      reason: 'TokenUnidentified',
      message: `The USB device at ${nameless.usb?.portPath} has no serial number, so it cannot be told from another`,
    };
  }
  if (chosenCount > 0) return undefined;
  if (device.devicePath !== '' && !USB_PATH.test(device.devicePath)) {
    return {
      reason: 'DevicePathUnsupported',
      message: 'devicePath must be under /dev/bus/usb or /sys/bus/usb/devices',
    };
  }
  const labels = leftOut.flatMap(({ token }) => (token ? [JSON.stringify(token.label)] : []));
  if (labels.length === 0) return undefined;
  return {
    reason: 'TokenLabelMismatch',
    message: `No token is labelled ${JSON.stringify(device.tokenLabel)}. Found: ${labels.join(', ')}`,
  };
}

/** Gives each token to the first device that selects it. Under `maxDevices`, a newcomer never displaces one in use. */
export function selectTokens(devices: readonly DeviceSettings[], sightings: readonly Sighting[]): Selection {
  const { chosen, faults }: Selection = { chosen: new Map(), faults: [] };
  for (const device of devices) {
    const rank = ({ holder }: Sighting) => (holder === device.name ? 0 : 1);
    const candidates = sightings.filter((each) => !chosen.has(each.serial) && isCandidate(device, each));
    const taken = candidates
      .filter((each) => each.serial !== '' && hasLabel(device, each))
      .toSorted((a, b) => rank(a) - rank(b) || (a.serial < b.serial ? -1 : 1))
      .slice(0, device.maxDevices || undefined);
    for (const sighting of taken) chosen.set(sighting.serial, { sighting, device });
    const fault = faultOf(
      device,
      candidates.filter((each) => !taken.includes(each)),
      taken.length,
    );
    if (fault) faults.push({ device: device.name, ...fault });
  }
  return { chosen, faults };
}
