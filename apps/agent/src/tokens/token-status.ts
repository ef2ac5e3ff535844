import { PinTries, TokenState, TokenStatus } from '@hsm/protocol/agent';
import type { UsbDevice } from '../discovery/usb-bus.ts';
import type { TokenWorker } from './token-worker.ts';

function stateOf(
  { phase, token, rejectedPinId: pinId }: TokenWorker,
  usb: UsbDevice | undefined,
): Partial<TokenStatus> | undefined {
  switch (phase.is) {
    case 'starting':
      return undefined;
    case 'absent': {
      const message =
        'The device is on the USB bus, but the PKCS#11 module lists no token in it. Is pcscd running?';
      return usb && { state: TokenState.FAULTY, message };
    }
    case 'faulty':
      return { state: TokenState.FAULTY, message: phase.message };
    case 'ready':
      return { state: TokenState.READY, pinId: phase.pinId };
    case 'loggedOut': {
      const { message } = phase;
      if (token?.blank) return { state: TokenState.BLANK };
      if (token?.pinTries === 'NONE')
        return { state: TokenState.LOCKED, message: "The token's PIN is locked", pinId };
      return {
        state: pinId === undefined ? TokenState.NEEDS_LOGIN : TokenState.PIN_REJECTED,
        message,
        pinId,
      };
    }
  }
}

/** Unset for a token that is not there. */
export function tokenStatus(worker: TokenWorker, usb: UsbDevice | undefined): TokenStatus | undefined {
  const { serial, device, token, phase } = worker;
  const state = stateOf(worker, usb);
  if (!device || !state) return undefined;
  const pinTries = token && PinTries[token.pinTries];
  return {
    ...TokenStatus.create({
      ...token,
      ...state,
      serial,
      pinTries,
      kind: token?.profile.kind,
      device: device.name,
      devicePath: usb?.devicePath,
    }),
    store: phase.is === 'ready' ? phase.snapshot.status : undefined,
  };
}
