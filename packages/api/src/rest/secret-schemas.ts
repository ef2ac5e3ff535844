import * as z from 'zod';
import { ERROR_STATUS, type ErrorCode } from './api-error.ts';
import { ALL_RIGHTS } from './rights.ts';

const MAX_BATCH_CHANGES = 5000;

/** Stands in for `z.record`, which silently drops a key named `__proto__`. */
function dictionary(value: z.ZodString | z.ZodBase64, description: string) {
  return z
    .custom<Record<string, string>>()
    .superRefine((input: unknown, context) => {
      if (typeof input !== 'object' || input === null || Array.isArray(input)) {
        return context.addIssue({ code: 'custom', message: 'Expected an object' });
      }
      for (const [key, item] of Object.entries(input)) {
        const message = value.safeParse(item).error?.issues[0]?.message;
        if (message) return context.addIssue({ code: 'custom', message, path: [key] });
      }
    })
    .meta({ type: 'object', additionalProperties: { type: 'string' }, description });
}

const text = z.string().refine((value) => value.isWellFormed(), 'Holds half of a surrogate pair');
const encodedValues = dictionary(z.base64(), 'Values by key, in base64.');
const version = z.string().describe('Opaque. Send it as `ifVersion` to write only over this version.');
const time = z.string().optional().describe('When this version was written, if known (RFC 3339).');
const device = z.string().describe('The HSMDevice, as `namespace/name`.');
const names = z.array(z.string());
// Stops at the first bad item, where `z.array` would describe each of millions.
const keyList = z
  .custom<string[]>(
    (list) => Array.isArray(list) && list.every((key) => typeof key === 'string'),
    'Expected a list of keys',
  )
  .meta({ type: 'array', items: { type: 'string' } });

export const errorBody = z.object({
  code: z.enum(Object.keys(ERROR_STATUS) as ErrorCode[]),
  message: z.string(),
});

export const secretMetadata = z.object({
  description: text.optional(),
  labels: dictionary(text, 'Those that are valid in Kubernetes are copied to Secrets.').optional(),
  format: text.optional(),
  dataType: text.optional(),
  createdAt: text.optional(),
  source: text.optional(),
});
export type SecretMetadata = z.infer<typeof secretMetadata>;

const ifVersion = z.string().min(1).optional().describe('Apply only if this is the current version.');

export const condition = z.strictObject({ ifVersion });

const content = {
  data: dictionary(text, 'Values by key, as text.').optional(),
  binaryData: encodedValues.optional(),
  metadata: secretMetadata.optional().describe('Kept when left out. A merge sets only the fields given.'),
  ifVersion,
  ifAbsent: z.boolean().optional().describe('Apply only if the path holds no secret.'),
};

// Not strict, since scripts written for the predecessor send fields that it ignored.
export const replaceRequest = z.object(content);
export type ReplaceRequest = z.infer<typeof replaceRequest>;

export const mergeRequest = z.strictObject({
  ...content,
  removeKeys: keyList.optional().describe('Each must exist. Removing the last key deletes the secret.'),
  ifExists: z.boolean().optional().describe('Apply only if the path holds a secret.'),
});
export type MergeRequest = z.infer<typeof mergeRequest>;

const batchChange = z.discriminatedUnion('action', [
  z.strictObject({ action: z.literal('replace'), path: z.string(), ...content }),
  mergeRequest.extend({ action: z.literal('merge'), path: z.string() }),
  condition.extend({ action: z.literal('delete'), path: z.string() }),
  condition.extend({ action: z.literal('rollback'), path: z.string() }),
]);
export type BatchChange = z.infer<typeof batchChange>;

export const batchRequest = z.strictObject({
  // Counted before its items are looked at, so that a flood of bad ones is refused at once.
  changes: z.preprocess((changes, context) => {
    if (!Array.isArray(changes) || changes.length <= MAX_BATCH_CHANGES) return changes;
    context.addIssue({ code: 'custom', message: `A batch holds at most ${MAX_BATCH_CHANGES} changes` });
    return z.NEVER;
  }, z.array(batchChange).max(MAX_BATCH_CHANGES)),
});

export const written = z.object({
  path: z.string(),
  device,
  keys: z.int().describe('How many keys the secret has now.'),
  version: version.optional(),
  changed: z.boolean().describe('False when the token already held this.'),
  tokens: names.describe('Serials of the tokens that hold this version.'),
  missed: z
    .array(z.object({ token: z.string(), message: z.string() }))
    .describe('Tokens that should hold it and do not yet.'),
});
export type Written = z.infer<typeof written>;

export const deletion = written.extend({
  key: z.string().optional(),
  devices: z.int().describe('How many tokens took the change.'),
  deviceResults: z.record(z.string(), z.object({ success: z.boolean(), error: z.string().optional() })),
  warnings: names.optional(),
});
export type Deleted = z.infer<typeof deletion>;

const batchOutcome = z.discriminatedUnion('success', [
  written.extend({ success: z.literal(true) }),
  z.object({ success: z.literal(false), path: z.string(), error: errorBody }),
]);
export type BatchOutcome = z.infer<typeof batchOutcome>;

export const batchResult = z.object({
  results: z.array(batchOutcome).describe('One for each change, in order.'),
  failed: z.int(),
});
export type BatchResult = z.infer<typeof batchResult>;

export const secretValues = z.object({
  path: z.string(),
  device,
  version,
  data: encodedValues,
  checksum: z.string().describe('`sha256:` and the hash of the sorted keys and values.'),
  deviceCount: z.int().describe('How many tokens hold the current version.'),
});
export type SecretValues = z.infer<typeof secretValues>;

const secretSummary = z.object({
  path: z.string(),
  device,
  version: version.optional(),
  time,
  keys: names,
  description: z.string().optional(),
  tokens: names.describe('Serials of the tokens that hold the current version.'),
  conflict: z.boolean().describe('Tokens were changed apart, and a person must choose.'),
  problem: z.string().optional().describe('Why it cannot be read now.'),
});
export type SecretSummary = z.infer<typeof secretSummary>;

export const secretList = z.object({
  secrets: names.describe('The paths that the caller may see, sorted.'),
  count: z.int(),
  prefix: z.string().optional(),
  items: z.array(secretSummary).optional().describe('With `details=true`.'),
  warnings: names.describe('Why the list may be incomplete.'),
});
export type SecretList = z.infer<typeof secretList>;

export const copy = z.object({
  token: z.string(),
  node: z.string(),
  online: z.boolean(),
  state: z.enum(['current', 'behind', 'missing', 'conflicting', 'unknown']),
  version: version.optional(),
  deleted: z.boolean().describe('That version is a deletion.'),
});
export type SecretCopy = z.infer<typeof copy>;

export const resource = z.object({
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  secretName: z.string().optional().describe('The Kubernetes Secret that it writes or reads.'),
  ready: z.boolean(),
  reason: z.string(),
  message: z.string().describe('What is wrong and what to do about it.'),
});
export type ResourceState = z.infer<typeof resource>;

export const secretDetails = secretSummary.extend({
  metadata: secretMetadata,
  copies: z.array(copy),
  usedBy: z.array(resource).describe('The resources that name this path and that the caller may list.'),
  usedByOthers: z.int().describe('How many more name it, in namespaces that the caller may not see.'),
  rights: z.array(z.enum(ALL_RIGHTS)).describe('Which of `read`, `update` and `delete` the caller has.'),
});
export type SecretDetails = z.infer<typeof secretDetails>;

export const secretHistory = z.object({
  path: z.string(),
  device,
  versions: z
    .array(z.object({ version, time, deleted: z.boolean(), keys: names, metadata: secretMetadata }))
    .describe('The current version, then the previous one if a token still has it.'),
});
export type SecretHistory = z.infer<typeof secretHistory>;

export const exportPage = z.object({
  device,
  secrets: z.array(z.object({ path: z.string(), version, data: encodedValues, metadata: secretMetadata })),
  problems: z
    .array(z.object({ path: z.string().optional(), message: z.string() }))
    .describe('What could not be read. A backup is whole only if no page has any.'),
  total: z.int().describe('How many paths the whole export covers.'),
  next: z.string().optional().describe('Send it as `after` for the next page.'),
});
export type ExportPage = z.infer<typeof exportPage>;
