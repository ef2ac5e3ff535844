import * as z from 'zod';
import { ALL_RIGHTS } from './rights.ts';
import { copy, resource } from './secret-schemas.ts';

const names = z.array(z.string());

export const caller = z.object({
  user: z.string(),
  groups: names,
  rights: z.array(z.enum(ALL_RIGHTS)).describe('The rights held on at least one device or path.'),
  writable: z
    .array(z.object({ device: z.string(), paths: names }))
    .describe('Where the caller may create secrets. In a path, `*` matches any run of characters.'),
});
export type Caller = z.infer<typeof caller>;

const token = z.object({
  serial: z.string(),
  node: z.string(),
  trust: z.enum(['approved', 'waiting', 'forgotten']),
  state: z.enum(['Ready', 'NeedsLogin', 'PinRejected', 'Locked', 'Blank', 'Faulty', 'Absent']),
  available: z.boolean(),
  role: z.enum(['Primary', 'ReadOnly', 'Standby']).optional(),
  message: z.string(),
  pinTries: z.enum(['Full', 'Low', 'Final', 'None', 'Unknown']),
  label: z.string(),
  manufacturer: z.string(),
  model: z.string(),
  firmwareVersion: z.string(),
  secrets: z.int().optional().describe('How many secrets it held when last seen.'),
  room: z
    .object({ usedObjects: z.int(), totalObjects: z.int(), usedBytes: z.int(), totalBytes: z.int() })
    .optional()
    .describe('A total is 0 when the token has no known limit.'),
  readOnlyReason: z.string().optional(),
  damage: names.describe('Objects that cannot be read.'),
  warnings: names,
});
export type TokenOverview = z.infer<typeof token>;

const mirror = z.object({
  policy: z.enum(['None', 'ReadOnly', 'Active']),
  primary: z.string().optional().describe('The token that writes go through.'),
  differing: z.int().describe('On how many paths the tokens differ.'),
  differences: z
    .array(z.object({ path: z.string(), copies: z.array(copy) }))
    .describe('Those of them that the caller may list.'),
  errors: names,
  lastSyncTime: z.string().optional(),
});

const device = z.object({
  device: z.string().describe('The HSMDevice, as `namespace/name`.'),
  problem: z
    .object({ reason: z.string(), message: z.string() })
    .optional()
    .describe('Why no token is available, and what to do.'),
  secrets: z.int().describe('How many secrets its tokens are known to hold.'),
  tokens: z.array(token),
  mirror,
});
export type DeviceOverview = z.infer<typeof device>;

export const deviceList = z.object({ devices: z.array(device) });
export type DeviceList = z.infer<typeof deviceList>;

export const overview = deviceList.extend({
  resources: z.int().describe('How many resources the caller may see.'),
  notReady: z.array(resource),
});
export type Overview = z.infer<typeof overview>;

export const health = z.object({
  status: z.enum(['healthy', 'degraded']),
  hsm_connected: z.boolean(),
  replication_enabled: z.boolean(),
  active_nodes: z.int(),
  timestamp: z.string(),
});
export type Health = z.infer<typeof health>;

export const tokenInfo = z.object({
  deviceInfos: z.record(
    z.string(),
    z.object({
      Label: z.string(),
      Manufacturer: z.string(),
      Model: z.string(),
      SerialNumber: z.string(),
      FirmwareVersion: z.string(),
    }),
  ),
});
export type TokenInfo = z.infer<typeof tokenInfo>;

export const tokenAvailability = z.object({
  devices: z.record(z.string(), z.boolean()).describe('Whether each token is available, by serial.'),
  totalDevices: z.int(),
});
export type TokenAvailability = z.infer<typeof tokenAvailability>;

export const pinChange = z.object({
  success_count: z.int(),
  total_count: z.int(),
  message: z.string(),
  errors: names.optional(),
  tokens: z.array(
    z.object({
      serial: z.string(),
      outcome: z.enum(['changed', 'pending', 'failed']),
      message: z.string().optional(),
    }),
  ),
});
export type PinChangeResult = z.infer<typeof pinChange>;

export const mirrorSync = deviceList.extend({
  triggered: z.boolean(),
  reason: z.enum(['manual_api', 'manual_api_force']),
  force: z.boolean(),
  message: z.string(),
});
export type MirrorSyncResult = z.infer<typeof mirrorSync>;

export const TOKEN_ACTIONS = ['approve', 'forget', 'reindex', 'accept-damage', 'allow-pin-try'] as const;
export type TokenAction = (typeof TOKEN_ACTIONS)[number];

export const tokenChanged = z.object({ device: z.string(), serial: z.string() });
export type TokenChanged = z.infer<typeof tokenChanged>;

export const provisioned = tokenChanged.extend({
  soPinSecret: z.string().describe('The Kubernetes Secret in which the SO PIN was saved.'),
});
export type Provisioned = z.infer<typeof provisioned>;
