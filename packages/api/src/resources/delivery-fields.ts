import * as z from 'zod';
import { MAX_PATH_LENGTH } from '../limits.ts';
import { KUBERNETES_KEY_PATTERN, MAX_KEY_LENGTH, PATH_PATTERN } from '../names.ts';
import { cel, GROUP } from './kind.ts';
import type { Condition } from './status.ts';

/** Set to "true" on an existing object by whoever owns it. */
export const OPT_IN = {
  adopt: `${GROUP}/allow-adopt`,
  merge: `${GROUP}/allow-merge`,
  push: `${GROUP}/allow-push`,
} as const;

/** Any new value makes the operator read the token again. */
export const RECONCILE_ANNOTATION = `${GROUP}/reconcile`;

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const DNS_NAME = String.raw`${DNS_LABEL}(\.${DNS_LABEL})*`;

/** Empty means unset, as it does to the predecessor. */
export const optionalObjectName = z
  .string()
  .max(253)
  .regex(new RegExp(`^(${DNS_NAME})?$`))
  .optional();

export const objectName = z
  .string()
  .max(253)
  .regex(new RegExp(`^${DNS_NAME}$`));

export const secretKey = z.string().max(MAX_KEY_LENGTH).regex(KUBERNETES_KEY_PATTERN);

/** A token allows keys that Kubernetes does not, and a resource can rename them. */
export const storedKey = z.string().min(1).max(MAX_KEY_LENGTH);

export const parentRef = z
  .object({
    name: z.string().describe("The name of the operator's Deployment."),
    namespace: z.string().optional().describe("The operator's namespace. Any, if unset."),
    group: z.string().default('apps').describe("The API group of the operator's workload: apps."),
    kind: z.string().default('Deployment').describe("The kind of the operator's workload: Deployment."),
  })
  .describe('The operator that handles this resource. Every other operator leaves it alone.');

export type ParentRef = z.output<typeof parentRef>;

export const path = z
  .string()
  .max(MAX_PATH_LENGTH)
  .regex(PATH_PATTERN)
  .optional()
  .describe("The secret's path on the token. Defaults to the resource's name.");

export const device = z
  .string()
  .max(317)
  .regex(new RegExp(`^(${DNS_LABEL}/)?${DNS_NAME}$`))
  .optional()
  .describe(
    'The HSMDevice to use, as NAME or NAMESPACE/NAME. Defaults to the first available one that holds the path; the resource then stays with it.',
  );

export const suspend = z.boolean().default(false).describe('Pauses syncing. Nothing already synced changes.');

export const MAX_KEYS = 128;

/** A subset of keys, renamed. */
export const keySelection = (from: z.ZodString, to: z.ZodString) =>
  z
    .array(
      z.object({
        key: from.describe('The key at the source.'),
        as: to.optional().describe('Its name at the destination. Defaults to key.'),
        optional: z
          .boolean()
          .default(false)
          .describe('Leave the key out if it is missing, rather than fail.'),
      }),
    )
    .min(1)
    .max(MAX_KEYS)
    .meta(
      cel({
        // `as` is a reserved word in CEL.
        rule: 'self.all(a, self.exists_one(b, (has(a.__as__) ? a.__as__ : a.key) == (has(b.__as__) ? b.__as__ : b.key)))',
        message: 'two entries of keys have the same name at the destination',
      }),
    );

export type KeySelection = z.output<ReturnType<typeof keySelection>>;

/** The chart's admission policy holds back a deletion until this is set. */
export const retained = z
  .boolean()
  .optional()
  .describe('deletionPolicy Retain is in force: deleting this resource leaves all that it wrote.');

/** What a resource shows until an operator handles it. */
export const unclaimed: Condition = {
  type: 'Ready',
  status: 'Unknown',
  reason: 'Unclaimed',
  message:
    "No operator has handled this resource. If that lasts, check that parentRef names the operator's Deployment and namespace.",
  lastTransitionTime: '1970-01-01T00:00:00Z',
};
