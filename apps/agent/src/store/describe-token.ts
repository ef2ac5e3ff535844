import type { Damage, StoreStatus } from '@hsm/protocol/secret';
import type { Contents, Unseen } from './contents.ts';
import { chunkIds } from './sealed/page-codec.ts';
import { KEY_LABEL } from './sealed/token-key.ts';
import { isForeign, type StoredObject } from './stored-object.ts';
import type { TokenView } from './token-view.ts';
import { roomOf } from './write/layout.ts';
import { canDestroy } from './write/survey.ts';

/** Status goes into a Kubernetes object, so its warnings are kept few. */
const MAX_LISTED = 20;

export function describeToken(view: TokenView): StoreStatus {
  const { contents } = view;
  return {
    keyFingerprint: view.inventory.pageKey?.fingerprint ?? '',
    readOnlyReason: readOnlyReason(view) ?? '',
    damage: contents.damage.map(describeDamage).toSorted((a, b) => (a.label < b.label ? -1 : 1)),
    room: roomOf(view.layout()),
    warnings: warningsOf(contents),
  };
}

export function readOnlyReason({ contents, inventory: { key } }: TokenView): string | undefined {
  const newer = contents.damage.find((object) => object.kind === 'newer');
  if (newer) return `the token has pages of format ${newer.format}; upgrade to a release that knows it`;
  if (key.kind === 'unusable') return `the token cannot be written, because ${key.reason}`;
  if (contents.damage.some(({ kind }) => kind === 'missing-key')) {
    return `the token has sealed pages, and the key "${KEY_LABEL}" that opens them is missing; restore that key, or initialise the token again and restore a backup`;
  }
  return undefined;
}

function describeDamage(object: StoredObject | Unseen): Damage {
  const { label, kind } = object;
  if (kind === 'missing-page')
    return { label, message: 'a page has gone from the token, and nothing replaced it' };
  if (kind === 'hidden-objects') {
    return {
      label,
      message: 'OpenSC shows no more objects than the token has now; remove some that other tools added',
    };
  }
  if (kind === 'newer') return { label, message: 'it is of a newer format' };
  if (kind === 'missing-key') return { label, message: 'its key is missing or cannot be used' };
  return {
    label,
    message: 'value' in object && object.value ? 'it fails its integrity check' : 'the token cannot read it',
  };
}

function warningsOf({ plain, replacedPlain, paths, objects, sealed, damage }: Contents): string[] {
  const warnings: string[] = [];
  const warn = (path: string, text: string) => warnings.push(`${JSON.stringify(path)} ${text}`);
  for (const [path, { fault, plain: isPlain, previous }] of paths) {
    const entry = sealed.winners.get(path);
    if (fault) warn(path, `cannot be served: ${fault}`);
    else if (!isPlain && entry?.previous && !previous) warn(path, 'has lost its previous version to damage');
    if (!isPlain && plain.has(path)) {
      warn(path, 'is sealed, so the plain objects written under it since are ignored; remove them');
    }
    const replaced = replacedPlain.get(path) ?? [];
    if (replaced.some(isForeign)) {
      warn(path, "replaces another application's plain objects, which are left on the token");
    }
    if (replaced.some(canDestroy))
      warn(path, 'still has its old plain objects; the next write tries to remove them');
  }
  const listed = warnings.toSorted().slice(0, MAX_LISTED);
  if (warnings.length > MAX_LISTED) listed.push(`and ${warnings.length - MAX_LISTED} more`);

  const reported = new Set(damage);
  const needed = [...sealed.winners.values()].flatMap(chunkIds);
  const idle =
    objects.filter(
      (object) =>
        object.kind === 'set-aside' ||
        object.kind === 'spent' ||
        (object.kind === 'damaged-page' && !reported.has(object)) ||
        (object.kind === 'damaged-chunk' && !needed.some((id) => object.label.includes(id))),
    ).length + [...replacedPlain.values()].flat().filter(({ value }) => !value).length;
  if (idle > 0) listed.push(`unreadable objects that are set aside, and only take up room: ${idle}`);
  return listed;
}
