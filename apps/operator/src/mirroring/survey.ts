import type { Device, Token } from '../fleet/fleet.ts';
import { decide, type Standing, type Verdict } from './decide.ts';
import { approvedTokens, isMirrored, isSound } from './policy.ts';
import type { SealedStamp } from './stamp.ts';

/** A comparison of a device's tokens, from their indexes alone. */
export interface Survey {
  /** Sorted. */
  readonly paths: readonly string[];
  readonly differences: readonly (Verdict & { readonly path: string })[];
  /** Tombstones that have nothing left to hide on any known token. */
  readonly spent: readonly { readonly path: string; readonly stamp: SealedStamp }[];
}

export function survey(device: Device): Survey {
  const tokens = approvedTokens(device);
  const paths = [...new Set(tokens.flatMap(({ index }) => [...(index?.keys() ?? [])]))].toSorted();
  const allAnswer =
    device.settled && device.tokens.every((token) => token.trust === 'forgotten' || isSound(token));
  const isExempt = (token: Token) =>
    device.resource.spec.mirroring.policy !== 'None' && !isMirrored(device, token);

  const differences: Survey['differences'][number][] = [];
  const spent: Survey['spent'][number][] = [];
  for (const path of paths) {
    const verdict = decide(tokens, path);
    const { newest, standings } = verdict;
    const isTombstone = newest?.summary.deleted ?? false;
    const differs = ({ token, state, held }: Standing) => {
      if (held) return state !== 'current';
      // A deleted secret is as good as a missing one, unless a token that is away may still have it.
      return (
        token.index !== undefined &&
        !isExempt(token) &&
        !(isTombstone && (allAnswer || !isMirrored(device, token)))
      );
    };
    if (standings.some(differs)) differences.push({ path, ...verdict });
    else if (allAnswer && isTombstone && newest?.stamp.kind === 'sealed')
      spent.push({ path, stamp: newest.stamp });
  }
  return { paths, differences, spent };
}
