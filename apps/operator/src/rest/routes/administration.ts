import { ApiError } from '@hsm/api/rest/api-error';
import {
  pinChange,
  provisioned,
  TOKEN_ACTIONS,
  type TokenAction,
  tokenChanged,
} from '@hsm/api/rest/device-schemas';
import type { Right } from '@hsm/api/rest/rights';
import * as z from 'zod';
import type { Token } from '../../fleet/fleet.ts';
import { onlyDevice, permittedDevices } from '../choose-device.ts';
import { type Call, route } from '../route.ts';

interface Action {
  readonly right: Right;
  readonly summary: string;
  readonly run: (call: Call, device: string, token: Token) => Promise<void>;
}

const ACTIONS: Record<TokenAction, Action> = {
  approve: {
    right: 'manageTokens',
    summary: 'Trust a waiting token with the PIN and the data',
    run: ({ admin }, device, { serial }) => admin.approve(device, serial),
  },
  forget: {
    right: 'manageTokens',
    summary: 'Retire a lost token',
    run: ({ admin }, device, { serial }) => admin.forget(device, serial),
  },
  reindex: {
    right: 'manageTokens',
    summary: 'Read a token afresh',
    run: (_call, _device, token) => available(token).reindex(),
  },
  'accept-damage': {
    right: 'manageTokens',
    summary: 'Accept that what the damaged objects held is lost or restored',
    run: (_call, _device, token) => available(token).acceptDamage(),
  },
  'allow-pin-try': {
    right: 'managePins',
    summary: 'Allow one more try of the PIN, even if it is the last',
    run: ({ admin }, device, { serial }) => admin.allowPinTry(device, serial),
  },
};

const onToken = { method: 'POST', params: z.object({ serial: z.string() }), response: tokenChanged } as const;

export const administrationRoutes = [
  ...TOKEN_ACTIONS.map((action) =>
    route({
      ...onToken,
      name: action.replaceAll(/-(.)/g, (_, letter: string) => letter.toUpperCase()),
      url: `/hsm/tokens/:serial/${action}`,
      summary: ACTIONS[action].summary,
      async handle(call, { params: { serial } }) {
        const { device, token } = await findToken(call, ACTIONS[action].right, serial);
        await ACTIONS[action].run(call, device, token);
        return { device, serial };
      },
    }),
  ),

  route({
    ...onToken,
    name: 'provision',
    url: '/hsm/tokens/:serial/provision',
    summary: 'Initialise a blank token with the PIN and a new SO PIN',
    response: provisioned,
    async handle(call, { params: { serial } }) {
      const { device } = await findToken(call, 'managePins', serial);
      return { device, serial, ...(await call.admin.provision(device, serial)) };
    },
  }),

  route({
    ...onToken,
    name: 'unblock',
    url: '/hsm/tokens/:serial/unblock',
    summary: 'Recover a locked token with its SO PIN',
    body: z.strictObject({ soPin: z.string().min(1).optional().describe('By default, the saved one.') }),
    async handle(call, { params: { serial }, body }) {
      const { device } = await findToken(call, 'managePins', serial);
      await call.admin.unblock(device, serial, body.soPin);
      return { device, serial };
    },
  }),

  route({
    name: 'rotatePin',
    method: 'POST',
    url: '/hsm/change-pin',
    summary: "Change the PIN on a device's tokens and in its PIN Secret",
    // Strict, since a misspelt `dry_run` would change the PIN.
    body: z.strictObject({
      old_pin: z.string().optional(),
      new_pin: z.string().optional(),
      dry_run: z.boolean().optional().describe('Only check that it would work.'),
    }),
    response: pinChange,
    codes: { fault: 'pin_change_failed', refusal: 'invalid_pin_change' },
    async handle(call, { body: { old_pin: oldPin, new_pin: newPin, dry_run: dryRun } }) {
      const device = onlyDevice(await permittedDevices(call, 'managePins'));
      if (!oldPin) throw new ApiError('missing_old_pin', 'Give the current PIN as old_pin.');
      if (!newPin) throw new ApiError('missing_new_pin', 'Give the new PIN as new_pin.');
      if (oldPin === newPin) throw new ApiError('invalid_pin_change', 'The new PIN is the same as the old.');

      const tokens = await call.admin.rotatePin(device.key, { oldPin, newPin, dryRun });
      const errors = tokens
        .filter(({ outcome }) => (dryRun ? outcome === 'failed' : outcome !== 'changed'))
        .map(({ serial, outcome, message }) => `${serial}: ${message ?? outcome}`);
      if (tokens.length > 0 && tokens.every(({ outcome }) => outcome === 'failed')) {
        throw new ApiError('pin_change_failed', errors.join(' '));
      }
      if (errors.length > 0) call.partly();
      call.audit({ device: device.key, outcome: dryRun ? 'dry_run' : undefined });
      const changed = tokens.length - errors.length;
      return {
        success_count: changed,
        total_count: tokens.length,
        message: `The PIN ${dryRun ? 'would be' : 'was'} changed on ${changed} of ${tokens.length} tokens`,
        errors: errors.length > 0 ? errors : undefined,
        tokens,
      };
    },
  }),
];

async function findToken(call: Call, right: Right, serial: string) {
  for (const device of await permittedDevices(call, right)) {
    const token = device.tokens.find((candidate) => candidate.serial === serial);
    if (token) return { device: device.key, token };
  }
  throw new ApiError('device_not_found', 'No token has that serial. `kubectl hsm devices` lists them.');
}

function available(token: Token): Token {
  if (token.problem) throw new ApiError('no_agents', token.problem.message);
  return token;
}
