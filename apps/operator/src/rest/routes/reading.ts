import { createHash } from 'node:crypto';
import { ApiError } from '@hsm/api/rest/api-error';
import type { Right } from '@hsm/api/rest/rights';
import { secretHistory, secretMetadata, secretValues } from '@hsm/api/rest/secret-schemas';
import type { Metadata } from '@hsm/protocol/secret';
import * as z from 'zod';
import type { Device } from '../../fleet/fleet.ts';
import type { StoredSecret, Vault } from '../../vault/vault.ts';
import { versionTime } from '../../vault/version-tag.ts';
import { deviceToRead } from '../choose-device.ts';
import { doubtIn, found, isMissing, showMetadata, showValues } from '../lookups.ts';
import { type Call, route } from '../route.ts';
import { flag, pathParameter } from './parameters.ts';

export const readingRoutes = [
  route({
    name: 'readSecret',
    method: 'GET',
    url: '/hsm/secrets/:path',
    summary: "Read a secret's values",
    params: pathParameter,
    query: z.object({
      key: z.string().optional().describe('Only this key.'),
      previous: flag('The version before the current one.'),
      token: z.string().optional().describe("This token's own copy, even if it is stale or in conflict."),
    }),
    response: secretValues,
    async handle(call, { params: { path }, query }) {
      const { key } = query;
      const { key: device } = await deviceToRead(call, 'read', path);
      const { data, version } = await readVersion(call.vault, device, path, query);
      const wanted = [...data].filter(([name]) => key === undefined || name === key);
      if (key !== undefined && wanted.length === 0) {
        throw new ApiError(
          'key_not_found',
          `${path} has no such key. It has ${[...data.keys()].join(', ')}.`,
        );
      }
      call.audit({ device, path, key, version, serial: query.token });
      const deviceCount = call.vault.copies(device, path).filter(({ state }) => state === 'current').length;
      return { path, device, version, data: showValues(wanted), checksum: checksumOf(data), deviceCount };
    },
  }),

  route({
    name: 'readChecksum',
    method: 'GET',
    url: '/hsm/secrets/:path/checksum',
    summary: "Read a secret's checksum. It is unkeyed, so it takes the right to read the values",
    params: pathParameter,
    response: secretValues.pick({ path: true, checksum: true }),
    async handle(call, { params: { path } }) {
      const device = await deviceToRead(call, 'read', path);
      const { data } = found(await call.vault.read(device.key, path), path, 'checksum_not_found');
      return { path, checksum: checksumOf(data) };
    },
  }),

  route({
    name: 'readMetadata',
    method: 'GET',
    url: '/hsm/secrets/:path/metadata',
    summary: 'Read the metadata of a secret, or of its tombstone',
    params: pathParameter,
    response: z.object({ path: z.string(), metadata: secretMetadata }),
    quiet: true,
    async handle(call, { params: { path } }) {
      const lookup = call.vault.locate((await deviceToRead(call, 'list', path)).key, path);
      if (lookup.kind !== 'deleted') {
        return { path, metadata: showMetadata(found(lookup, path, 'metadata_not_found').metadata) };
      }
      // How the predecessor marked a tombstone, which scripts look for.
      const labels = new Map(lookup.metadata.labels).set('sync.deleted', 'true');
      return { path, metadata: showMetadata({ ...lookup.metadata, labels }) };
    },
  }),

  route({
    name: 'history',
    method: 'GET',
    url: '/hsm/secrets/:path/history',
    summary: 'List the current and previous versions, without values',
    params: pathParameter,
    response: secretHistory,
    quiet: true,
    async handle(call, { params: { path } }) {
      const holder = await deviceToRead(call, 'list', path);
      const device = holder.key;
      const lookup = call.vault.locate(device, path);
      if (lookup.kind === 'deleted') return { path, device, versions: [showVersion(lookup)] };
      const current = found(lookup, path);
      const versions = [showVersion(current)];
      if (current.previousVersion !== undefined && !(await writesBlind(call, holder, path))) {
        const previous = await call.vault.readPrevious(device, path);
        if (!isMissing(previous)) versions.push(showVersion(found(previous, path)));
      }
      return { path, device, versions };
    },
  }),
];

/** Only a change of value makes a previous version, so it would tell such a caller whether a guess was right. */
async function writesBlind({ permissions }: Call, device: Device, path: string): Promise<boolean> {
  const may = (right: Right) => permissions.mayUse(device, right, path);
  return !(await may('read')) && ((await may('update')) || may('restore'));
}

async function readVersion(
  vault: Vault,
  device: string,
  path: string,
  { previous, token }: { previous?: boolean; token?: string },
): Promise<StoredSecret> {
  if (token !== undefined) {
    if (previous)
      throw new ApiError('invalid_request', "Ask for a token's copy or the previous version, not both.");
    const copy = await vault.readCopy(device, path, token);
    if (isMissing(copy)) throw new ApiError('secret_not_found', `That token has no secret at ${path}.`);
    return found(copy, path);
  }
  if (!previous) return found(await vault.read(device, path), path);
  const earlier = await vault.readPrevious(device, path);
  if (isMissing(earlier))
    throw doubtIn(earlier) ?? new ApiError('secret_not_found', `No previous version of ${path} is kept.`);
  return found(earlier, path);
}

/** The predecessor's: keys in byte order, each followed by its value. */
function checksumOf(data: ReadonlyMap<string, Buffer>): string {
  const entries = Array.from(data, ([key, value]) => [Buffer.from(key), value] as const);
  const hash = createHash('sha256');
  for (const [key, value] of entries.sort(([a], [b]) => a.compare(b))) hash.update(key).update(value);
  return `sha256:${hash.digest('hex')}`;
}

function showVersion(entry: { version: string; metadata: Metadata; keys?: readonly string[] }) {
  const { version, metadata, keys } = entry;
  return {
    version,
    time: versionTime(version),
    deleted: keys === undefined,
    keys: [...(keys ?? [])],
    metadata: showMetadata(metadata),
  };
}
