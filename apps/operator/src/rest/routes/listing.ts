import { ApiError } from '@hsm/api/rest/api-error';
import { secretDetails, secretList, type SecretSummary } from '@hsm/api/rest/secret-schemas';
import * as z from 'zod';
import type { Device } from '../../fleet/fleet.ts';
import type { Vault } from '../../vault/vault.ts';
import { versionTime } from '../../vault/version-tag.ts';
import {
  deviceToRead,
  filterAsync,
  isAvailable,
  requireSome,
  scopesOf,
  unavailability,
} from '../choose-device.ts';
import { isMissing, notFound, showMetadata } from '../lookups.ts';
import { resourcesUsing, visibleTo } from '../resources.ts';
import { route } from '../route.ts';
import { gapsIn, showCopy } from '../show-device.ts';
import { flag, pathParameter, prefix } from './parameters.ts';

export const listingRoutes = [
  route({
    name: 'listSecrets',
    method: 'GET',
    url: '/hsm/secrets',
    summary: 'List the paths that the caller may see',
    query: z.object({ prefix, details: flag("Add each secret's keys, version and tokens.") }),
    response: secretList,
    quiet: true,
    async handle(call, { query }) {
      const scopes = await requireSome(call, await scopesOf(call, 'list'), 'list');
      const devices = scopes.map(({ device }) => device);
      if (!devices.some(isAvailable)) throw new ApiError('no_agents', devices.map(unavailability).join(' '));

      const items = scopes
        .flatMap((scope) =>
          call.vault
            .paths(scope.device.key)
            .filter((path) => path.startsWith(query.prefix ?? '') && scope.covers(path))
            .flatMap((path) => summarise(call.vault, scope.device, path) ?? []),
        )
        .sort((a, b) => Number(a.path > b.path) - Number(a.path < b.path));
      const secrets = [...new Set(items.map(({ path }) => path))];
      return {
        secrets,
        count: secrets.length,
        prefix: query.prefix,
        items: query.details ? items : undefined,
        warnings: devices.flatMap(gapsIn),
      };
    },
  }),

  route({
    name: 'describeSecret',
    method: 'GET',
    url: '/hsm/secrets/:path/details',
    summary: 'Show keys, metadata, copies and users, without values',
    params: pathParameter,
    response: secretDetails,
    quiet: true,
    async handle(call, { params: { path } }) {
      const { vault, permissions } = call;
      const device = await deviceToRead(call, 'list', path);
      const users = resourcesUsing(call, device, path);
      const [rights, usedBy] = await Promise.all([
        filterAsync(['read', 'update', 'delete'] as const, (right) =>
          permissions.mayUse(device, right, path),
        ),
        visibleTo(permissions, users),
      ]);

      const lookup = vault.locate(device.key, path);
      // A secret that cannot be served is still described, since its copies show what to do.
      const summary = summarise(vault, device, path);
      if (!summary) throw notFound(lookup, path);
      if (lookup.kind === 'unavailable') throw new ApiError('no_agents', lookup.message);
      return {
        ...summary,
        metadata: lookup.kind === 'found' ? showMetadata(lookup.secret.metadata) : {},
        copies: vault.copies(device.key, path).map(showCopy),
        usedBy,
        usedByOthers: users.length - usedBy.length,
        rights,
      };
    },
  }),
];

function summarise(vault: Vault, { key: device }: Device, path: string): SecretSummary | undefined {
  const lookup = vault.locate(device, path);
  if (isMissing(lookup)) return undefined;
  const tokens = vault.copies(device, path).flatMap((copy) => (copy.state === 'current' ? copy.token : []));
  if (lookup.kind !== 'found')
    return { path, device, keys: [], tokens, conflict: false, problem: lookup.message };
  const { version, keys, metadata, conflict } = lookup.secret;
  const description = metadata.description || undefined;
  return {
    path,
    device,
    version,
    time: versionTime(version),
    keys: [...keys],
    description,
    tokens,
    conflict,
  };
}
