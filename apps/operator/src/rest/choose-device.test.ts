import { expect, test } from '@jest/globals';
import { deviceToRead, deviceToWrite } from './choose-device.ts';

/** Devices named `ns/0`, `ns/1` and so on, each with the given answer about every path. */
function callWith(kinds, deviceName) {
  const devices = kinds.map((kind, index) => ({
    key: `ns/${index}`,
    resource: { metadata: { namespace: 'ns', name: `${index}` } },
    ...(kind === 'doubted' ? { kind: 'absent', doubt: 'A token is away' } : { kind }),
  }));
  return {
    deviceName,
    fleet: { devices: () => devices },
    vault: { locate: (key) => devices.find((device) => device.key === key) },
    permissions: { mayUse: async () => true },
  };
}

test.each([
  [['absent', 'absent'], 'ns/0', 'ns/0'],
  [['deleted', 'found'], 'ns/1', 'ns/1'],
  [['unavailable', 'found'], 'ns/1', 'ns/1'],
  [['found', 'found'], 'ns/0', 'device_required'],
  [['absent', 'unavailable'], 'ns/1', 'device_required'],
  [['absent', 'stale'], 'ns/1', 'device_required'],
  [['absent', 'doubted'], 'ns/1', 'device_required'],
  [['unavailable'], 'ns/0', 'ns/0'],
])('among %j, a read goes to %s and a write to %s', async (kinds, read, write) => {
  const call = callWith(kinds);
  expect((await deviceToRead(call, 'read', 'db')).key).toBe(read);
  const written = (async () => deviceToWrite(call, call.fleet.devices(), 'db').key)();
  expect(await written.catch(({ code }) => code)).toBe(write);
});

test.each(['1', 'ns/1'])('naming device %s overrides the order', async (name) => {
  expect((await deviceToRead(callWith(['found', 'absent'], name), 'read', 'db')).key).toBe('ns/1');
});
