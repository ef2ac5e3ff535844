import { ApiError, hasCode } from '@hsm/api/rest/api-error';
import {
  condition,
  type Deleted,
  deletion,
  mergeRequest,
  replaceRequest,
  type Written,
  written,
} from '@hsm/api/rest/secret-schemas';
import * as z from 'zod';
import { deviceToWrite, permittedDevices } from '../choose-device.ts';
import { refuseMangled } from '../refuse-mangled.ts';
import { type Call, route } from '../route.ts';
import { toOutcome, writeOne } from '../write.ts';
import { pathParameter } from './parameters.ts';

const secret = { url: '/hsm/secrets/:path', params: pathParameter, response: written };
const codes = { malformed: 'parse_error', fault: 'write_failed' } as const;
const replacing = { ...secret, body: replaceRequest, status: 201, codes } as const;

export const writingRoutes = [
  route({
    ...replacing,
    name: 'replaceSecret',
    method: 'PUT',
    summary: 'Create a secret, or replace all its keys',
    handle: (call, { params, body }) => writeOne(call, { ...body, ...params, action: 'replace' }),
  }),

  route({
    ...replacing,
    name: 'postSecret',
    method: 'POST',
    summary: "As PUT, but refuses values that the predecessor's plugin has damaged",
    async handle(call, { params: { path }, body }) {
      await refuseMangled(call, path, body.data);
      return writeOne(call, { ...body, path, action: 'replace' });
    },
  }),

  route({
    ...secret,
    name: 'mergeSecret',
    method: 'PATCH',
    summary: 'Set or remove some keys and keep the others',
    body: mergeRequest,
    codes,
    handle: (call, { params, body }) => writeOne(call, { ...body, ...params, action: 'merge' }),
  }),

  route({
    ...secret,
    name: 'deleteSecret',
    method: 'DELETE',
    summary: 'Delete a secret and its previous version. A path with no secret is not an error',
    query: condition,
    response: deletion,
    codes: { fault: 'delete_failed' },
    async handle(call, { params: { path }, query: { ifVersion } }) {
      return showDeletion(call, await writeOne(call, { action: 'delete', path, ifVersion }));
    },
  }),

  route({
    name: 'deleteKey',
    method: 'DELETE',
    url: '/hsm/secrets/:path/:key',
    summary: 'Remove one key',
    params: pathParameter.extend({ key: z.string() }),
    query: condition,
    response: deletion,
    codes: { fault: 'delete_key_failed' },
    async handle(call, { params: { path, key }, query: { ifVersion } }) {
      await refuseIfAlsoAPath(call, path, key);
      try {
        const result = await writeOne(call, {
          action: 'merge',
          path,
          removeKeys: [key],
          ifExists: true,
          ifVersion,
        });
        return { ...showDeletion(call, result), key };
      } catch (error) {
        if (!hasCode(error, 'key_not_found', 'secret_not_found')) throw error;
        throw new ApiError('delete_key_failed', error.message);
      }
    },
  }),

  route({
    ...secret,
    name: 'rollback',
    method: 'POST',
    url: '/hsm/secrets/:path/rollback',
    summary: "Make the previous version's content current, as a new version",
    body: condition,
    codes,
    handle: (call, { params, body }) => writeOne(call, { ...body, ...params, action: 'rollback' }),
  }),

  route({
    ...secret,
    name: 'keepCopy',
    method: 'POST',
    url: '/hsm/secrets/:path/keep',
    summary: "Make one token's copy the newest, to settle a conflict or accept a stale copy",
    body: z.strictObject({ token: z.string().describe("The token's serial.") }),
    codes,
    async handle(call, { params: { path }, body }) {
      const { key } = deviceToWrite(call, await permittedDevices(call, 'manageTokens'), path);
      const outcome = toOutcome(call, key, path, await call.vault.keepCopy(key, path, body.token));
      if (outcome instanceof ApiError) throw outcome;
      return outcome;
    },
  }),
];

/** Someone who forgot to encode the `/` in a path must not lose a key of another secret. */
async function refuseIfAlsoAPath(call: Call, path: string, key: string): Promise<void> {
  const joined = `${path}/${key}`;
  for (const device of await permittedDevices(call, 'update', path)) {
    if (call.vault.locate(device.key, joined).kind !== 'found') continue;
    if (!(await call.permissions.mayUse(device, 'list', joined))) continue;
    throw new ApiError(
      'ambiguous_path',
      `${joined} is also a secret. To delete it, write its "/" as %2F. To remove the key, PATCH with removeKeys.`,
    );
  }
}

function showDeletion(call: Call, result: Written): Deleted {
  const { tokens, missed } = result;
  if (missed.length > 0) call.partly();
  return {
    ...result,
    devices: tokens.length,
    deviceResults: Object.fromEntries([
      ...tokens.map((token) => [token, { success: true }] as const),
      ...missed.map(({ token, message }) => [token, { success: false, error: message }] as const),
    ]),
    warnings: missed.length > 0 ? missed.map(({ token, message }) => `${token}: ${message}`) : undefined,
  };
}
