import * as z from 'zod';
import { MAX_PATH_LENGTH } from '../limits.ts';
import { objectName, secretKey } from './delivery-fields.ts';
import { cel, defineKind, type NamespacedResource } from './kind.ts';
import { labelSelector } from './label-selector.ts';
import { readyColumns, statusFields } from './status.ts';

const usbId = z.string().regex(/^(0x)?[0-9a-fA-F]{4}$/);
const namespaceName = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/);

const discovery = z.object({
  usb: z
    .array(
      z.object({
        vendorId: usbId.describe('The USB vendor id: four hex digits, such as "20a0".'),
        productId: usbId.describe('The USB product id: four hex digits, such as "4230".'),
        serialNumber: z
          .string()
          .optional()
          .describe('Selects only the token with this USB serial, and approves it.'),
      }),
    )
    .optional()
    .describe('Selects the USB devices that match any entry.'),
  devicePath: z
    .object({
      path: z
        .string()
        .min(1)
        .describe(
          'A glob over device nodes or ports, such as /dev/bus/usb/001/* or /sys/bus/usb/devices/1-2.',
        ),
      permissions: z
        .string()
        .optional()
        .describe('Has no effect, since the agent never changes a device node. A condition says so.'),
    })
    .optional()
    .describe('Selects USB devices by their device node.'),
  autoDiscovery: z
    .boolean()
    .default(false)
    .describe('Also selects every Pico HSM, SmartCard-HSM, Nitrokey HSM and YubiHSM.'),
});

const pkcs11 = z.object({
  libraryPath: z
    .string()
    .optional()
    .describe("The PKCS#11 module, in the agent's container. Default: OpenSC."),
  slotId: z
    .int32()
    .min(0)
    .default(0)
    .describe('For a module without USB, selects the token in this slot. 0 means any.'),
  tokenLabel: z.string().optional().describe('Selects only tokens with this label.'),
  pinSecret: z
    .object({
      name: objectName.describe("The Secret's name."),
      key: secretKey.describe('The key that holds the PIN. One final line break is not part of the PIN.'),
      namespace: z
        .string()
        .max(63)
        .regex(/^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$/)
        .optional()
        .describe(
          "Default: the HSMDevice's own. Only an HSMDevice in the operator's namespace may name another.",
        ),
    })
    .optional()
    .describe('Where the user PIN is kept. No token is opened without it.'),
  autoProvision: z
    .boolean()
    .default(false)
    .describe(
      'Initialises an approved token that is blank, after saving its SO PIN in Secret <name>-so-pin.',
    ),
});

export const mirroringSpec = z.object({
  policy: z
    .enum(['None', 'ReadOnly', 'Active'])
    .default('None')
    .describe(
      'None copies nothing and reports tokens that differ. ReadOnly writes to the primary and the others follow. Active writes to any token.',
    ),
  syncInterval: z
    .int32()
    .min(0)
    .default(60)
    .describe('Seconds between full comparisons; 0 means 60. Changes are copied at once.'),
  targetNodes: z
    .array(z.string())
    .optional()
    .describe('Only tokens on these nodes receive copies. Default: every node.'),
  primaryNode: z.string().optional().describe('The node whose token is preferred.'),
  autoFailover: z.boolean().default(true).describe('Lets the next token take over when the primary goes.'),
});

const accessRule = z
  .object({
    paths: z
      .array(z.string().min(1).max(MAX_PATH_LENGTH))
      .min(1)
      .max(256)
      .describe(
        'Path patterns. * matches any run of characters, / included, and {namespace} stands for the namespace that asks.',
      ),
    namespaces: z.array(namespaceName).max(1024).optional().describe('The namespaces granted, by name.'),
    namespaceSelector: labelSelector
      .optional()
      .describe('The namespaces granted, by label. An empty selector matches all.'),
    write: z.boolean().default(false).describe('Also allows generate, HSMPushSecret and REST writes.'),
  })
  .meta(
    cel({
      rule: '(has(self.namespaces) && size(self.namespaces) > 0) || has(self.namespaceSelector)',
      message: 'an access rule needs namespaces or a namespaceSelector',
    }),
  );

const spec = z.object({
  deviceType: z
    .enum(['PicoHSM', 'pico-hsm', 'SmartCard-HSM', 'SmartCardHSM', 'Generic'])
    .describe(
      'The kind of token expected; Generic means any. One of another kind is still used, and a condition names it.',
    ),
  nodeSelector: z
    .record(z.string(), z.string())
    .optional()
    .describe('Looks for tokens only on nodes with all these labels. Default: every node with an agent.'),
  maxDevices: z.int32().min(0).default(10).describe('The most tokens to use on one node; 0 means 10.'),
  discovery: discovery
    .optional()
    .describe(
      'Which USB devices to use. Default: autoDiscovery with OpenSC, and every token of another module.',
    ),
  pkcs11: pkcs11.prefault({}).describe('The module and the PIN.'),
  approvedTokens: z
    .array(z.string().min(1))
    .optional()
    .describe('Serials of tokens that are approved whenever they appear.'),
  mirroring: mirroringSpec.prefault({}).describe('How several tokens are kept alike.'),
  access: z
    .array(accessRule)
    .max(256)
    .optional()
    .describe("What other namespaces may use. The HSMDevice's own namespace may read and write every path."),
});

const status = z
  .object({
    ...statusFields,
    totalTokens: z.int32().optional().describe('How many tokens are approved.'),
    availableTokens: z.int32().optional().describe('How many of them are open now. The HSMPool lists them.'),
  })
  .prefault({});

export type HSMDevice = NamespacedResource<typeof spec, typeof status>;

export const hsmDevices = defineKind<HSMDevice>({
  kind: 'HSMDevice',
  plural: 'hsmdevices',
  shortNames: ['hsmdev'],
  namespaced: true,
  description: 'A set of tokens: how to find and open them, how they are mirrored, and who may read what.',
  spec,
  status,
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.deviceType' },
    { name: 'Available', type: 'integer', jsonPath: '.status.availableTokens' },
    { name: 'Mirroring', type: 'string', jsonPath: '.spec.mirroring.policy' },
    ...readyColumns,
  ],
  rules: [
    {
      rule: 'size(self.metadata.name) <= 246',
      message: 'the name may have at most 246 characters, to leave room for "-pool" and "-so-pin"',
    },
  ],
});
