import * as z from 'zod';
import {
  device,
  keySelection,
  objectName,
  OPT_IN,
  parentRef,
  path,
  secretKey,
  suspend,
  unclaimed,
} from './delivery-fields.ts';
import { defineKind, type NamespacedResource } from './kind.ts';
import { readyColumns, statusFields } from './status.ts';

const spec = z.object({
  parentRef,
  secretName: objectName
    .optional()
    .describe(
      `The Secret to copy, which needs the annotation ${OPT_IN.push}. Defaults to the resource's name.`,
    ),
  path,
  device,
  keys: keySelection(secretKey, secretKey).optional().describe('The keys to copy. Defaults to all of them.'),
  overwrite: z
    .boolean()
    .default(false)
    .describe('Also write to a path that this very resource did not create.'),
  deletionPolicy: z
    .enum(['Retain', 'Delete'])
    .default('Retain')
    .describe(
      'Retain never removes anything from the token. Delete removes keys that leave the Secret, and the path when this resource is deleted.',
    ),
  suspend,
});

const status = z
  .object({
    ...statusFields,
    destination: z
      .object({
        device: z.string().describe('The HSMDevice, as NAMESPACE/NAME.'),
        path: z.string().describe('The path on it.'),
        version: z.string().describe('The version that holds the data.'),
      })
      .optional()
      .describe('Where the Secret was last stored.'),
    lastPushTime: z.string().meta({ format: 'date-time' }).optional().describe('When it last wrote.'),
  })
  .prefault({ conditions: [unclaimed], observedGeneration: -1 });

export type HSMPushSecret = NamespacedResource<typeof spec, typeof status>;

export const hsmPushSecrets = defineKind<HSMPushSecret>({
  kind: 'HSMPushSecret',
  plural: 'hsmpushsecrets',
  namespaced: true,
  description: 'Copies a Secret, or some of its keys, to a path on a token and follows it.',
  spec,
  status,
  columns: [
    { name: 'Path', type: 'string', jsonPath: '.status.destination.path' },
    ...readyColumns,
    { name: 'Last Push', type: 'date', jsonPath: '.status.lastPushTime' },
  ],
});
