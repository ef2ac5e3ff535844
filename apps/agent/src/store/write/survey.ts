import type { Entry } from '@hsm/protocol/page';
import type { DataObject } from '../../card/card.ts';
import type { Contents } from '../contents.ts';
import { chunkIds } from '../sealed/page-codec.ts';
import { isForeign, type StoredPage } from '../stored-object.ts';

/** A page that is in use, as its rewrite would be. */
export interface LivePage {
  readonly id: string;
  readonly entries: readonly Entry[];
  /** It holds something that no longer counts, so it is due for a rewrite. */
  readonly untidy: boolean;
  /** Pages that it names as replaced and that are still on the token. Its successor must name them too. */
  readonly stillReplaces: readonly string[];
}

export interface Survey {
  readonly live: readonly LivePage[];
  /** In the order to destroy them: a page goes after the objects that it accounts for. */
  readonly garbage: readonly DataObject[];
}

export function canDestroy(object: DataObject): boolean {
  return object.value !== undefined && !isForeign(object);
}

/** Tells what is in use from what is safe to destroy. An unreadable object is neither. */
export function survey(contents: Contents): Survey {
  const { sealed, replacedPlain, paths, damage } = contents;
  const present = new Set(contents.objects.flatMap((object) => ('id' in object ? object.id : [])));
  const live: LivePage[] = [];
  const spentPages: StoredPage[] = [];
  for (const stored of sealed.pages) {
    const { id, page } = stored;
    const entries = page.entries
      .map((entry) => stillNeeded(entry, contents))
      .filter((entry) => entry !== undefined);
    if (entries.length === 0 && sealed.replaced.has(id)) {
      spentPages.push(stored);
      continue;
    }
    live.push({
      id,
      entries,
      untidy: page.entries.some((entry, index) => entry !== entries[index]),
      stillReplaces: page.replaces
        .map((named) => named.toString('hex'))
        .filter((named) => present.has(named)),
    });
  }

  const needed = new Set([...sealed.winners.values()].flatMap(chunkIds));
  const accountedFor = new Set(sealed.pages.flatMap(({ page }) => page.entries.flatMap(chunkIds)));
  // An orphan may belong to an unreadable page.
  const spentChunks = [...sealed.chunks]
    .filter(([id]) => !needed.has(id) && (damage.length === 0 || accountedFor.has(id)))
    .flatMap(([, chunks]) => chunks);
  const spentPlain = [...replacedPlain]
    .filter(([path]) => !paths.get(path)?.fault)
    .flatMap(([, objects]) => objects.filter(canDestroy));
  const unsealed = contents.objects.filter((object) => object.kind === 'spent' && canDestroy(object));
  return { live, garbage: [...spentPlain, ...spentChunks, ...spentPages, ...unsealed] };
}

function stillNeeded(entry: Entry, { sealed, replacedPlain }: Contents): Entry | undefined {
  if (sealed.winners.get(entry.path) !== entry) return undefined;
  if (replacedPlain.has(entry.path)) return entry;
  if (entry.forgotten && !sealed.shadowed.has(entry.path)) return undefined;
  // Digests must not outlive their objects, or an equal object written later would pass for garbage.
  return entry.plainDigests.length > 0 || entry.plainDigestChunks
    ? { ...entry, plainDigests: Buffer.alloc(0), plainDigestChunks: undefined }
    : entry;
}
