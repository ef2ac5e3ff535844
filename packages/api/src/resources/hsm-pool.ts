import * as z from 'zod';
import { duration } from './duration.ts';
import { mirroringSpec } from './hsm-device.ts';
import { defineKind, type NamespacedResource } from './kind.ts';
import { conditions, readyColumns, statusFields } from './status.ts';

export const DEFAULT_GRACE_PERIOD = '5m';

const time = z.string().meta({ format: 'date-time' });

const spec = z
  .object({
    gracePeriod: duration
      .default(DEFAULT_GRACE_PERIOD)
      .describe('How long an absent token or a silent agent is waited for before it counts as missing.'),
    mirroring: mirroringSpec
      .optional()
      .describe("A copy of the HSMDevice's settings, which the operator keeps. Change them there."),
  })
  .prefault({});

const room = z.object({
  usedObjects: z.int().describe('Objects on the token.'),
  usedBytes: z.int().describe('Bytes in use, leaving out what a write can reclaim.'),
  freeObjects: z
    .int()
    .optional()
    .describe('Objects left; few is normal, as writes reclaim them. Unset with no known limit.'),
  freeBytes: z.int().optional().describe('The room left for secrets. Unset for a token with no known limit.'),
});

const poolToken = z.object({
  serialNumber: z.string().describe('The USB serial or, without USB, the PKCS#11 serial.'),
  nodeName: z.string().describe('The node on which it is, or last was.'),
  devicePath: z.string().optional().describe('Its device node.'),
  resourceName: z
    .string()
    .optional()
    .describe("Its HSMDevice's type as a resource name, such as hsm.j5t.io/picohsm. No node advertises it."),
  available: z.boolean().describe('Whether it is approved, open and answering.'),
  trust: z
    .enum(['Approved', 'Waiting', 'Forgotten'])
    .optional()
    .describe('Only an approved token is sent a PIN or data.'),
  health: z.string().optional().describe('Healthy, or the reason why it is not available.'),
  message: z.string().optional().describe('What is wrong and what to do about it.'),
  warnings: z.array(z.string()).optional().describe('Faults that do not stop the token from being read.'),
  lastSeen: time.optional().describe('When it last became available, or stopped being so.'),
  keyFingerprint: z.string().optional().describe('The fingerprint of its key, which the first write makes.'),
  pinTries: z
    .enum(['Full', 'Low', 'Final', 'None'])
    .optional()
    .describe('PIN tries left, as finely as PKCS#11 reports them.'),
  room: room.optional().describe('Room used and left.'),
  deviceInfo: z
    .record(z.string(), z.string())
    .optional()
    .describe('Its label, manufacturer, model and firmwareVersion.'),
  role: z
    .enum(['Primary', 'ReadOnly', 'Standby'])
    .optional()
    .describe('Primary takes writes first, ReadOnly only follows, and Standby can take over.'),
  mirroredFrom: z.string().optional().describe('The serial of the primary that it follows.'),
  lastSyncTime: time
    .optional()
    .describe('When mirroring last copied something, if this token is up to date.'),
  differingPaths: z.int32().optional().describe('Paths of which it lacks the newest version.'),
});

const reportingPod = z.object({
  podName: z.string().describe("The agent's pod."),
  nodeName: z.string().describe("The agent's node."),
  devicesFound: z.int32().describe('Tokens that it sees for this HSMDevice.'),
  discoveryStatus: z.string().describe('discovering, completed or error.'),
  error: z.string().optional().describe('Why it cannot be reached, or cannot use the settings.'),
  fresh: z.boolean().describe('Whether it is answering now.'),
  lastReportTime: time.describe('When this entry last changed.'),
});

const mirroring = z.object({
  enabled: z.boolean().describe('Whether the policy copies anything.'),
  primaryNode: z.string().optional().describe('The node whose token takes writes first.'),
  mirroredNodes: z
    .array(z.string())
    .optional()
    .describe('Other nodes whose tokens are available and up to date.'),
  differingPaths: z.int32().optional().describe('Paths on which the tokens differ.'),
  lastSyncTime: time.optional().describe('When something was last copied.'),
  failoverCount: z.int32().describe('How often another token took over from a primary that had gone.'),
  syncErrors: z.array(z.string()).optional().describe('Why copies are failing.'),
});

const status = z
  .object({
    ...statusFields,
    conditions: conditions.default([
      {
        type: 'Ready',
        status: 'Unknown',
        reason: 'Unclaimed',
        message:
          'The operator fills in only a pool named <device>-pool, beside an HSMDevice that it honours.',
        lastTransitionTime: '1970-01-01T00:00:00Z',
      },
    ]),
    phase: z
      .enum(['Pending', 'Aggregating', 'Ready', 'Partial', 'Error'])
      .optional()
      .describe(
        'Pending: no token yet. Aggregating: agents are still reporting. Ready: tokens are available and none is missing. Partial: some are. Error: none is available.',
      ),
    totalDevices: z.int32().optional().describe('Tokens listed, forgotten ones aside.'),
    availableDevices: z.int32().optional().describe('Tokens that are available.'),
    expectedPods: z.int32().optional().describe('Agents on the nodes that the HSMDevice selects.'),
    aggregatedDevices: z.array(poolToken).optional().describe('Every token that is present or approved.'),
    reportingPods: z.array(reportingPod).optional().describe('What each agent reports.'),
    mirroring: mirroring.optional().describe('How far the tokens agree.'),
    lastAggregationTime: time.optional().describe('When this status last changed.'),
  })
  .prefault({});

export type HSMPool = NamespacedResource<typeof spec, typeof status>;
export type PoolToken = z.output<typeof poolToken>;
export type ReportingPod = z.output<typeof reportingPod>;

export const poolName = (deviceName: string) => `${deviceName}-pool`;

export const hsmPools = defineKind<HSMPool>({
  kind: 'HSMPool',
  plural: 'hsmpools',
  shortNames: ['hsmpool'],
  namespaced: true,
  description: 'The tokens found for one HSMDevice, and their state. The operator writes it.',
  spec,
  status,
  columns: [
    { name: 'Total', type: 'integer', jsonPath: '.status.totalDevices' },
    { name: 'Available', type: 'integer', jsonPath: '.status.availableDevices' },
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    ...readyColumns,
  ],
});
