import { MAX_REQUEST_BYTES, MAX_SECRET_BYTES } from '@hsm/api/limits';
import { ApiError } from '@hsm/api/rest/api-error';
import {
  type BatchChange,
  type BatchResult,
  batchRequest,
  batchResult,
  type ExportPage,
  exportPage,
} from '@hsm/api/rest/secret-schemas';
import * as z from 'zod';
import { isAvailable, onlyDevice, requireSome, scopesOf, unavailability } from '../choose-device.ts';
import { heldPaths, isMissing, showMetadata, showValues } from '../lookups.ts';
import { type Call, route } from '../route.ts';
import { gapsIn } from '../show-device.ts';
import { type Check, checkByScope, writeAll } from '../write.ts';
import { prefix } from './parameters.ts';

const PATHS_PER_PAGE = 1000;
/** Bounds what one page holds in memory when every secret is as large as it can be. */
const READS_AT_ONCE = (4 * MAX_REQUEST_BYTES) / MAX_SECRET_BYTES;

const batch = {
  method: 'POST',
  body: batchRequest,
  response: batchResult,
  codes: { malformed: 'parse_error', fault: 'write_failed' },
} as const;

export const bulkRoutes = [
  route({
    ...batch,
    name: 'batch',
    url: '/hsm/batch',
    summary: 'Make many changes. Each is atomic, and each has its own result',
    handle: (call, { body }) => writeBatch(call, body.changes, checkByScope(call)),
  }),

  route({
    ...batch,
    name: 'restore',
    url: '/hsm/restore',
    summary: 'Write a batch of replacements, under the right to restore',
    async handle(call, { body: { changes } }) {
      const scopes = await requireSome(call, await scopesOf(call, 'restore'), 'restore');
      for (const { action, path } of changes) {
        if (action !== 'replace') throw new ApiError('invalid_request', 'A restore only replaces.');
        if (!scopes.some((scope) => scope.covers(path))) throw call.permissions.forbidden('restore', path);
      }
      const check = checkByScope(call);
      const may: Check = (device, right, path) =>
        check(device, right === 'read' ? 'backup' : 'restore', path);
      return writeBatch(call, changes, may, true);
    },
  }),

  route({
    name: 'exportSecrets',
    method: 'GET',
    url: '/hsm/export',
    summary: 'Read every secret of one device for a backup, a page at a time',
    query: z.object({ prefix, after: z.string().optional().describe("The last page's `next`.") }),
    response: exportPage,
    async handle(call, { query: { prefix: start = '', after } }) {
      const [scope, ...others] = await requireSome(call, await scopesOf(call, 'backup'), 'backup');
      const device = onlyDevice([scope.device, ...others.map((other) => other.device)]);
      if (!isAvailable(device)) throw new ApiError('no_agents', unavailability(device));

      const paths = heldPaths(call.vault, device)
        .filter((path) => path.startsWith(start) && scope.covers(path))
        .sort();
      const gaps = after === undefined ? gapsIn(device).map((message) => ({ message })) : [];
      const remaining = paths.filter((path) => after === undefined || path > after);
      const page = await readPage(call, device.key, remaining);
      return { ...page, device: device.key, problems: [...gaps, ...page.problems], total: paths.length };
    },
  }),
];

async function writeBatch(
  call: Call,
  changes: readonly BatchChange[],
  may: Check,
  restore = false,
): Promise<BatchResult> {
  const results = (await writeAll(call, changes, may, restore)).map((outcome, index) => {
    if (!(outcome instanceof ApiError)) return { success: true as const, ...outcome };
    const { code, message } = outcome;
    return { success: false as const, path: changes[index]?.path ?? '', error: { code, message } };
  });
  return { results, failed: results.filter(({ success }) => !success).length };
}

async function readPage(call: Call, device: string, paths: readonly string[]) {
  const page: Pick<ExportPage, 'secrets' | 'problems'> = { secrets: [], problems: [] };
  let read = 0;
  let bytes = 0;
  while (read < Math.min(paths.length, PATHS_PER_PAGE) && bytes < MAX_REQUEST_BYTES) {
    const some = paths.slice(read, read + READS_AT_ONCE);
    read += some.length;
    const lookups = some.map(async (path) => [path, await call.vault.read(device, path)] as const);
    for (const [path, lookup] of await Promise.all(lookups)) {
      if (isMissing(lookup)) continue;
      if (lookup.kind !== 'found') {
        page.problems.push({ path, message: lookup.message });
        continue;
      }
      const { version, data, metadata } = lookup.secret;
      page.secrets.push({ path, version, data: showValues(data), metadata: showMetadata(metadata) });
      for (const value of data.values()) bytes += value.length;
      call.audit({ device, path, version });
    }
  }
  return { ...page, next: read < paths.length ? paths[read - 1] : undefined };
}
