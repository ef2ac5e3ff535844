import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Device } from '../../fleet/fleet.ts';
import type { Lookup, SecretInfo } from '../../vault/vault.ts';
import { parseTag } from '../../vault/version-tag.ts';
import { selectedKeys } from './render.ts';

/**
 * Whether what a resource delivered is known to be gone, rather than out of sight. The caller has checked
 * that `lookup` is of the same source, and no older than what was delivered.
 */
export function isConfirmedGone(
  { spec, status }: Pick<HSMSecret, 'spec' | 'status'>,
  device: Pick<Device, 'settled' | 'tokens'>,
  lookup: Lookup<Pick<SecretInfo, 'keys'>>,
): boolean {
  const { source, primaryDevice } = status;
  if (!source || !device.settled) return false;
  if (lookup.kind === 'deleted') return true;
  if (lookup.kind === 'found') {
    // The keys that were delivered must be gone too, or a misspelt key in the spec would delete the Secret.
    const [wanted, delivered] = [selectedKeys(spec), source.keys];
    if (!wanted || !delivered?.length) return false;
    return ![...wanted, ...delivered].some((key) => lookup.secret.keys.includes(key));
  }
  // A sealed secret is deleted by a tombstone. Without one, another tool has removed its page.
  if (parseTag(source.version)?.kind === 'sealed') return false;
  if (lookup.kind !== 'absent' || !lookup.complete || !lookup.tokens.includes(primaryDevice ?? ''))
    return false;
  return !looksWiped(status, device);
}

/** Whether the token that served a resource has lost everything since. A wiped token keeps its serial. */
export function looksWiped(
  { source, primaryDevice }: HSMSecret['status'],
  device: Pick<Device, 'tokens'>,
): boolean {
  const holder = device.tokens.find(({ serial, available }) => serial === primaryDevice && available);
  if (!holder) return false;
  return holder.fingerprint !== source?.tokenKey || (!holder.fingerprint && !holder.index?.size);
}
