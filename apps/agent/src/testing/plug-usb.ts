import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

let lastDeviceNumber = 1;

/** Adds a device to a sysfs tree as the kernel lays it out, and gives the way to unplug it. */
export async function plugUsb(
  sysfs: string,
  port: string,
  { id = '2e8a:10fd', serial = '', interfaceClass = '0b' },
) {
  const bus = join(sysfs, 'bus/usb/devices');
  await mkdir(bus, { recursive: true });
  const device = await mkdtemp(join(sysfs, 'device-'));
  const [idVendor, idProduct] = id.split(':');
  const attributes = {
    idVendor,
    idProduct,
    busnum: 1,
    devnum: ++lastDeviceNumber,
    ...(serial && { serial }),
  };
  for (const [name, value] of Object.entries(attributes)) await writeFile(join(device, name), `${value}\n`);
  await mkdir(join(device, 'interface'));
  await writeFile(join(device, 'interface/bInterfaceClass'), `${interfaceClass}\n`);
  await symlink(device, join(bus, port));
  await symlink(join(device, 'interface'), join(bus, `${port}:1.0`));
  return async () => {
    await rm(join(bus, `${port}:1.0`));
    await rm(join(bus, port));
  };
}
