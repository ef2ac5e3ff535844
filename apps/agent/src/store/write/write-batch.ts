import { Refusal, type MutationResult } from '@hsm/protocol/secret';
import { CardError } from '../../card/card.ts';
import { readOnlyReason } from '../describe-token.ts';
import { weigh } from '../sealed/page-codec.ts';
import type { TokenView } from '../token-view.ts';
import { refuse } from './check-mutation.ts';
import type { PageWriter } from './page-writer.ts';
import { planWrite, type Changes } from './plan-write.ts';
import { prepareBatch, refusal, type Request } from './prepare-batch.ts';

/** Stands in, at the same encoded size, while planning for a token that has no key yet. */
const ANY_WRITER = 1;
const CANNOT_MAKE_KEY =
  /MECHANISM|CURVE|DOMAIN_PARAMS|NOT_SUPPORTED|TEMPLATE|ATTRIBUTE|WRITE_PROTECTED|REJECTED/;

/** Stores as much of a batch as fits, in order, and refuses the rest. */
export async function writeBatch(
  requests: readonly Request[],
  view: TokenView,
  pages: PageWriter,
): Promise<MutationResult[]> {
  const { inventory, budget } = view;
  // Planning for a full token is slow, so a new entry that did not fit rules out all as heavy.
  let tooHeavy = Infinity;
  let cannotMakeKey: string | undefined;
  let wrote = false;

  const attempt = async (part: readonly Request[]): Promise<MutationResult[]> => {
    const reason = readOnlyReason(view) ?? cannotMakeKey;
    if (reason) return part.map(() => refusal(refuse(Refusal.READ_ONLY, reason)));
    const next = { clock: pages.nextClock(), writer: inventory.pageKey?.writer ?? ANY_WRITER };
    const { results, changes } = prepareBatch(part, view.contents, budget, next);
    if (changes.entries.size === 0) return results;

    const weights = newWeights(changes, view);
    const hopeless = weights.length === part.length && weights.some((weight) => weight >= tooHeavy);
    const stages = hopeless ? undefined : planWrite(view.layout({ withKey: true }), changes);
    if (!stages && part.length > 1) {
      const middle = Math.ceil(part.length / 2);
      return [...(await attempt(part.slice(0, middle))), ...(await attempt(part.slice(middle)))];
    }
    if (!stages) {
      tooHeavy = Math.min(tooHeavy, ...weights);
      return [refusal(refuse(Refusal.NO_ROOM, noRoomMessage(view)))];
    }
    if (!inventory.pageKey) {
      cannotMakeKey = await makeKey(view);
      return attempt(part);
    }
    for (const stage of stages) await pages.write(stage);
    wrote = true;
    tooHeavy = Infinity;
    return results;
  };

  const results = await attempt(requests);
  if (wrote) await pages.tidy();
  return results;
}

/** The weights of the one-page secrets that `changes` add under paths that are new to the token. */
function newWeights({ entries }: Changes, { contents }: TokenView): number[] {
  return [...entries.values()]
    .filter(({ path, deleted, contentChunks }) => !deleted && !contentChunks && !contents.paths.has(path))
    .map(weigh);
}

/** Returns why the token will not make a key, if it will not. */
async function makeKey(view: TokenView): Promise<string | undefined> {
  try {
    await view.inventory.generateKey();
  } catch (error) {
    if (error instanceof CardError && CANNOT_MAKE_KEY.test(error.code)) {
      return `the token cannot be written, because it will not make a P-256 key (${error.code})`;
    }
    // Whoever reads the token next must not take the module's cache for the card.
    await view.inventory.refresh().catch(() => {});
    throw error;
  }
  if (view.inventory.key.kind === 'none') throw new Error('The token made a key and did not keep it');
  await view.countOtherObjects();
  return undefined;
}

function noRoomMessage({ contents }: TokenView): string {
  const advice =
    contents.plain.size === 0
      ? 'delete secrets that are no longer needed'
      : '`hsm-token seal` packs its plain objects into a few pages. If there is no room even for that, run ' +
        '`hsm-token backup`, remove the objects of a few secrets with `pkcs11-tool --delete-object`, run ' +
        '`hsm-token seal`, and bring them back with `hsm-token restore`';
  return `the token has no room for it; ${advice}`;
}
