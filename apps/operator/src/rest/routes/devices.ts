import { ApiError } from '@hsm/api/rest/api-error';
import { deviceList, mirrorSync, overview, tokenAvailability, tokenInfo } from '@hsm/api/rest/device-schemas';
import * as z from 'zod';
import type { Device } from '../../fleet/fleet.ts';
import { approvedTokens } from '../../mirroring/policy.ts';
import {
  filterAsync,
  isAvailable,
  namedDevices,
  permittedDevices,
  scopesOf,
  unavailability,
} from '../choose-device.ts';
import { allResources, visibleTo } from '../resources.ts';
import { type Call, route } from '../route.ts';
import { showDevice } from '../show-device.ts';

const view = { method: 'GET', quiet: true } as const;

export const deviceRoutes = [
  route({
    ...view,
    name: 'overview',
    url: '/hsm/overview',
    summary: 'Show the tokens, mirrors and resources that the caller may see',
    response: overview,
    async handle(call) {
      const { permissions } = call;
      const devices = await filterAsync(namedDevices(call), (device) =>
        permissions.holdsOn(device, 'viewTokens'),
      );
      const admitted =
        devices.length > 0 ||
        (await permissions.holdsIn(call.config.namespace, 'viewTokens')) ||
        (await scopesOf(call, 'list')).length > 0;
      if (!admitted) throw permissions.forbidden('list');
      const visible = await visibleTo(permissions, allResources(call));
      return {
        devices: await showDevices(call, devices),
        resources: visible.length,
        notReady: visible.filter(({ ready }) => !ready),
      };
    },
  }),

  route({
    ...view,
    name: 'devices',
    url: '/hsm/devices',
    summary: "Show each device's tokens and how far they agree",
    response: deviceList,
    handle: async (call) => ({
      devices: await showDevices(call, await permittedDevices(call, 'viewTokens')),
    }),
  }),

  route({
    ...view,
    name: 'tokenAvailability',
    url: '/hsm/status',
    summary: 'Show whether each approved token is available',
    response: tokenAvailability,
    async handle(call) {
      const tokens = await visibleTokens(call);
      const devices = Object.fromEntries(tokens.map(({ serial, available }) => [serial, available]));
      return { devices, totalDevices: tokens.length };
    },
  }),

  route({
    ...view,
    name: 'tokenInfo',
    url: '/hsm/info',
    summary: 'Show the make and model of each approved token that is present',
    response: tokenInfo,
    codes: { fault: 'info_failed' },
    async handle(call) {
      const statuses = (await visibleTokens(call)).flatMap(({ status }) => status ?? []);
      const infos = statuses.map((status) => ({
        Label: status.label,
        Manufacturer: status.manufacturer,
        Model: status.model,
        SerialNumber: status.serial,
        FirmwareVersion: status.firmwareVersion,
      }));
      return { deviceInfos: Object.fromEntries(infos.map((info) => [info.SerialNumber, info])) };
    },
  }),

  route({
    name: 'syncMirrors',
    method: 'POST',
    url: '/hsm/mirror/sync',
    summary: 'Compare the tokens now and copy what differs',
    body: z.object({
      force: z.boolean().default(false).describe('First read every token afresh.'),
      wait: z.boolean().default(false).describe('Reply when it is done, rather than at once.'),
    }),
    response: mirrorSync,
    async handle(call, { body: { force, wait } }) {
      const permitted = await permittedDevices(call, 'manageTokens');
      const devices = permitted.filter(isAvailable);
      if (devices.length === 0)
        throw new ApiError('mirror_unavailable', permitted.map(unavailability).join(' '));

      const work = Promise.all(devices.map(({ key }) => call.vault.mirrorNow(key, { reindex: force })));
      if (wait) await work;
      else work.catch((error: unknown) => call.log.warn('A requested mirror sync failed', { error }));
      return {
        triggered: true,
        reason: force ? ('manual_api_force' as const) : ('manual_api' as const),
        force,
        message: wait ? 'The tokens were compared' : 'The tokens are being compared',
        devices: await showDevices(call, permitted),
      };
    },
  }),
];

async function visibleTokens(call: Call) {
  return (await permittedDevices(call, 'viewTokens')).flatMap(approvedTokens);
}

function showDevices({ vault, permissions }: Call, devices: readonly Device[]) {
  return Promise.all(
    devices.map(async (device) => showDevice(vault, device, await permissions.scope(device, 'list'))),
  );
}
