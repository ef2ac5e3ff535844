import { expect, test } from '@jest/globals';
import { chooseDevice } from './choose-device.ts';

const EVERYONE = [{ paths: ['*'], namespaces: ['orders'] }];

function device(key, holds, { access = EVERYONE, settled = true } = {}) {
  const [namespace, name] = key.split('/');
  return { key, holds, settled, resource: { metadata: { namespace, name }, spec: { access } } };
}

const [a, b] = [
  (holds, options?) => device('hsm/a', holds, options),
  (holds, options?) => device('hsm/b', holds, options),
];
const lookupOf = (holds) =>
  holds === 'partly away' ? { kind: 'absent', complete: false } : { kind: holds, complete: true };
const closed = { access: [] };

test.each([
  ['the first that holds the path', [a('absent'), b('found')], {}, 'hsm/b'],
  ['the first of two that do', [a('found'), b('found')], {}, 'hsm/a'],
  ['the first available', [a('unavailable'), b('found')], {}, 'hsm/b'],
  [
    'not a later one while an earlier is starting',
    [a('unavailable', { settled: false }), b('found')],
    {},
    'hsm/a',
  ],
  ['one that cannot say, before one that says no', [a('absent'), b('unavailable')], {}, 'hsm/b'],
  ['one whose absent token may hold it', [a('absent'), b('partly away')], {}, 'hsm/b'],
  ['the one used before, even while it is away', [a('found'), b('unavailable')], { used: 'hsm/b' }, 'hsm/b'],
  ['no other when the one used before is gone', [a('found')], { used: 'hsm/b' }, 'DeviceUnavailable'],
  ['the named one', [a('found'), b('absent')], { named: 'b', used: 'hsm/a' }, 'hsm/b'],
  ['the named one, by namespace', [a('found'), device('lab/a', 'found')], { named: 'lab/a' }, 'lab/a'],
  ['none for an unknown name', [a('found')], { named: 'c' }, 'DeviceUnavailable'],
  ['none of none', [], {}, 'DeviceUnavailable'],
  ['not one without a grant', [a('found', closed), b('absent')], {}, 'hsm/b'],
  ['none without a grant', [a('found', closed), b('absent', closed)], {}, 'AccessDenied'],
  ['none for a write without a write grant', [a('found')], { write: true }, 'AccessDenied'],
  ["any for a ClusterHSMSecret's child", [a('found', closed)], { exempt: true }, 'hsm/a'],
])('chooses %s', (_name, devices, request, expected) => {
  const vault = { locate: (key) => lookupOf(devices.find((each) => each.key === key).holds) };
  const chosen = chooseDevice(devices, vault, {
    namespace: 'orders',
    labels: {},
    path: 'db',
    write: false,
    ...request,
  });
  expect(chosen.key ?? chosen.reason).toBe(expected);
});
