import { generateValue } from '@hsm/api/files/generate-value';
import { secretNameOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Notice } from '@hsm/runtime/events';
import {
  accessDenial,
  everyTokenAnswered,
  notEveryTokenAnswered,
  verdictOnRefusal,
  type DeviceRequest,
} from '../../delivery/choose-device.ts';
import type { Services } from '../../delivery/services.ts';
import { listed, verdict, type Verdict } from '../../delivery/verdict.ts';
import type { Device } from '../../fleet/fleet.ts';
import type { Lookup, SecretInfo } from '../../vault/vault.ts';
import { keySources } from './render.ts';

interface Generation {
  readonly resource: HSMSecret;
  readonly device: Device;
  readonly request: DeviceRequest;
  readonly lookup: Lookup<SecretInfo>;
  /** The resources that have been served from the same path. */
  readonly readers: () => readonly HSMSecret[];
  readonly notices: Notice[];
}

/** Stores a new value for each key of `generate` that is known to be missing. Resolves with why it cannot. */
export async function generateMissingKeys(
  services: Services,
  generation: Generation,
): Promise<Verdict | undefined> {
  const { resource, device, request, lookup } = generation;
  const { path } = request;
  if (!['found', 'absent', 'deleted'].includes(lookup.kind)) return undefined;
  const stored = lookup.kind === 'found' ? lookup.secret : undefined;
  const missing = resource.spec.generate?.filter(({ key }) => !stored?.keys.includes(key)) ?? [];
  if (missing.length === 0) return undefined;
  const keys = missing.map(({ key }) => key);

  const denial = accessDenial(device, { ...request, write: true });
  if (denial) return denial;
  if (!everyTokenAnswered(device, services.vault, path)) return notEveryTokenAnswered(device);
  if (stored?.conflict) {
    return verdict(
      'GenerateRefused',
      `Tokens disagree about ${path}, and one may hold ${listed(keys)}. Choose with kubectl hsm mirror resolve.`,
    );
  }
  for (const reader of new Set([resource, ...generation.readers()])) {
    if (await holdsValueOf(services, reader, keys)) return wouldReplace(resource, reader, path, keys);
  }

  const data = new Map(
    missing.map(({ key, length, alphabet }) => [key, Buffer.from(generateValue(length, alphabet))]),
  );
  const [result] = await services.vault.write(device.key, [
    {
      path,
      expect: stored ? { version: stored.version } : 'absent',
      action: { kind: 'put', data, merge: true, removeKeys: [], metadata: undefined },
    },
  ]);
  // On a conflict another resource got there first, and its value is the one to deliver.
  if (result?.kind === 'refused')
    return result.reason === 'VersionConflict' ? undefined : verdictOnRefusal(result);
  generation.notices.push({
    type: 'Normal',
    reason: 'Generated',
    message: `Stored ${listed(keys)} at ${path}`,
  });
  return undefined;
}

/** Whether a resource's Secret has a key that is made from one of these stored keys. */
async function holdsValueOf(
  { stores }: Services,
  reader: HSMSecret,
  keys: readonly string[],
): Promise<boolean> {
  const sources = keySources(reader.spec);
  const derived = sources
    ? [...sources].filter(([, from]) => from.some((key) => keys.includes(key))).map(([key]) => key)
    : keys;
  if (derived.length === 0) return false;
  const ref = { namespace: reader.metadata.namespace, name: secretNameOf(reader) };
  const secret = await stores.Secret.read(ref, { awaited: false });
  return derived.some((key) => secret?.data && Object.hasOwn(secret.data, key) && secret.data[key]);
}

function wouldReplace(
  resource: HSMSecret,
  reader: HSMSecret,
  path: string,
  keys: readonly string[],
): Verdict {
  const isNear = reader.metadata.namespace === resource.metadata.namespace;
  const holder = isNear ? `Secret ${secretNameOf(reader)}` : 'a Secret in another namespace';
  return verdict(
    'GenerateRefused',
    `The token has no ${listed(keys)} at ${path}, but ${holder} holds a value that a new one would replace. ` +
      'Store that value with kubectl hsm create, or delete that Secret to have a new one made.',
    // Another resource's Secret can go without this one hearing of it.
    { retry: reader !== resource },
  );
}
