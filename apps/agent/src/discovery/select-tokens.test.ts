import { DeviceSettings } from '@hsm/protocol/agent';
import { describe, expect, test } from '@jest/globals';
import { libraryOf, selectTokens } from './select-tokens.ts';
import { isUsbToken } from './usb-locator.ts';

const library = libraryOf(DeviceSettings.create());
const sighting = (serial, id, port, token, isSmartCard = true) => {
  const [vendorId, productId] = id.split(':');
  const paths = { devicePath: `/dev/bus/usb/001/00${port}`, portPath: `/sys/bus/usb/devices/1-${port}` };
  return { serial, library, token, usb: { vendorId, productId, serial, isSmartCard, ...paths } };
};
const card = (kind, label) => ({ label, profile: { kind } });
const BUS = [
  sighting('PICO', '2e8a:10fd', 1, card('pico', 'Pico-HSM (UserPIN)')),
  sighting('NITRO', '20a0:4230', 2, card('smartcard-hsm', 'SmartCard-HSM')),
  sighting('YUBIKEY', '1050:0407', 3, card('generic', 'PIV_II')),
  sighting('EMPTY-READER', '072f:90cc', 4, undefined),
  sighting('KEYBOARD', '046d:c31c', 5, undefined, false),
];
const select = (settings, sightings = BUS) => selectTokens([DeviceSettings.create(settings)], sightings);

describe('selecting USB tokens', () => {
  test.each([
    ['no settings find only HSMs', {}, ['NITRO', 'PICO']],
    ['ids match in any case', { usb: [{ vendorId: '20A0', productId: '0x4230' }] }, ['NITRO']],
    ['a serial number narrows the ids', { usb: [{ vendorId: '20a0', serialNumber: 'OTHER' }] }, []],
    ['any card can be named', { usb: [{ vendorId: '1050', productId: '0407' }] }, ['YUBIKEY']],
    [
      'autoDiscovery adds to the named',
      { usb: [{ vendorId: '1050' }], autoDiscovery: true },
      ['NITRO', 'PICO', 'YUBIKEY'],
    ],
    ['a port names a device', { devicePath: '/sys/bus/usb/devices/1-1' }, ['PICO']],
    ['a path pattern skips what is no card', { devicePath: '/dev/bus/usb/001/00[25]' }, ['NITRO']],
    ["a label matches without OpenSC's suffix", { tokenLabel: 'Pico-HSM' }, ['PICO']],
    ['maxDevices keeps a stable order', { maxDevices: 1 }, ['NITRO']],
    ['another library sees none of them', { libraryPath: '/vendor.so', autoDiscovery: true }, []],
  ])('%s', (_name, settings, serials) => {
    const { chosen, faults } = select(settings);
    expect([[...chosen.keys()], faults]).toEqual([serials, []]);
  });

  test.each([
    ['TokenLabelMismatch', { tokenLabel: 'PicoHSM' }, BUS, 'SmartCard-HSM'],
    ['DevicePathUnsupported', { devicePath: '/dev/ttyUSB*' }, BUS, '/dev/bus/usb'],
    ['TokenUnidentified', {}, [sighting('', '2e8a:10fd', 7, undefined)], '1-7'],
  ])('says why nothing is selected: %s', (reason, settings, sightings, hint) => {
    const { chosen, faults } = select(settings, sightings);
    expect([chosen.size, faults]).toMatchObject([0, [{ reason, message: expect.stringContaining(hint) }]]);
  });
});

describe('matching a slot to the USB serial E6614103E7452D2F', () => {
  const LONG = 'Pol Henarejos Pico Key Pro 2 [Pico Key CCID OTP FIDO Interfac...';
  const CUT = 'Pol Henarejos Pico Key [Pico Key CCID Interface] (E6614103E74...';
  test.each([
    ['its reader', 'Pico Key (E6614103E7452D2F) 00 00', '', [], true],
    ['a padded serial', 'Nitrokey HSM (E6614103E7452D2F     ) 01 00', '', [], true],
    ['a name cut after the serial', 'Pico Key [CCID Interface] (E6614103E7452D2F) 0...', '', [], true],
    ['another reader', 'Pico Key (E6614103E7452D2FAA) 00 00', '', [], false],
    ['a name cut inside the serial', CUT, '', ['DC6A0000000000AA'], true],
    ['a cut name that fits another device too', CUT, '', ['E6614103E74FFFFF'], false],
    ['a name cut before the serial, when the module sees no other reader', LONG, '', [], true],
    ['a name cut before the serial, beside a reader with none', LONG, '', [''], false],
    ['a name cut inside another serial', CUT.replace('E66', 'D66'), '', [], false],
    ['a reader with no serial', 'Generic Reader 00 00', 'ESPICOHSMTR', [], false],
    ["a vendor module's own serial", 'Vendor slot', '00E6614103E7452D2F', [], true],
  ])('%s', (_name, slotDescription, serial, others, matches) => {
    expect(isUsbToken({ slotDescription, serial }, 'E6614103E7452D2F', others)).toBe(matches);
  });
});
