import { expect, test } from '@jest/globals';
import { checkDevices } from './check-install.ts';

test('a Ready device whose next login would fail gets a warning', () => {
  const conditions = [
    { type: 'Ready', status: 'True' },
    { type: 'PinOutOfStep', status: 'True', reason: 'PinSecretChanged', message: 'Put the PIN back.' },
  ];
  expect(
    checkDevices([{ metadata: { namespace: 'hsm', name: 'pico' }, status: { conditions } }]),
  ).toMatchObject([
    { level: 'ok' },
    { level: 'warning', message: 'hsm/pico has PinOutOfStep (PinSecretChanged)', fix: 'Put the PIN back.' },
  ]);
});
