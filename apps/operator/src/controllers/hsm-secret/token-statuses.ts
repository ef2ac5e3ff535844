import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Copy } from '../../vault/vault.ts';
import { parseTag, versionTime } from '../../vault/version-tag.ts';

type TokenStatuses = NonNullable<HSMSecret['status']['deviceSyncStatus']>;

const DIFFERENCES = {
  behind: 'It holds an older version.',
  missing: 'It does not hold the secret.',
  conflicting: 'It was changed apart from the others. Choose with kubectl hsm mirror resolve.',
};

/** Each token's copy, for status. `checksum` is that of the newest version, if it was delivered. */
export function tokenStatuses(
  copies: readonly Copy[],
  checksum: string | undefined,
  previous: TokenStatuses = [],
): TokenStatuses {
  const versionOf = ({ version }: Copy) => {
    const stamp = version === undefined ? undefined : parseTag(version);
    return stamp?.kind === 'sealed' ? stamp.clock : stamp?.counter;
  };
  const newest = copies.filter(({ state }) => state === 'current').map(versionOf)[0];

  return copies.map((copy) => {
    const { token: deviceName, online, state } = copy;
    if (state !== 'unknown') {
      return {
        deviceName,
        online,
        status: state === 'current' ? 'InSync' : 'OutOfSync',
        version: versionOf(copy),
        checksum: state === 'current' ? checksum : undefined,
        lastSyncTime: copy.version && versionTime(copy.version),
        lastError: state === 'current' ? undefined : DIFFERENCES[state],
      };
    }
    // A restart forgets what an absent token holds, and what status says of it is still true.
    const known = previous.find((each) => each.deviceName === deviceName);
    if (!known || online) return { deviceName, online, status: 'Pending' };
    if (known.status !== 'InSync' || newest === undefined || known.version === newest) {
      return { ...known, online, checksum: known.status === 'InSync' ? checksum : undefined };
    }
    return { ...known, online, status: 'OutOfSync', checksum: undefined, lastError: DIFFERENCES.behind };
  });
}
