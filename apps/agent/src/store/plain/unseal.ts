import { isDeepStrictEqual } from 'node:util';
import { SYNC_TIMESTAMP, SYNC_VERSION, withoutSyncLabels } from '@hsm/protocol/sync-labels';
import type { DataObject } from '../../card/card.ts';
import type { Contents } from '../contents.ts';
import type { Revision } from '../revision.ts';
import { parsePageLabel } from '../sealed/page-label.ts';
import { APPLICATION } from '../stored-object.ts';
import type { TokenStore } from '../token-store.ts';
import type { TokenView } from '../token-view.ts';
import { fits, NOTHING, plainLimits, plus } from '../write/budget.ts';
import { objectsCost, pageCost } from '../write/layout.ts';
import { formatMetadataJson } from './metadata-json.ts';
import { BARE_KEY, METADATA_SUFFIX, readPlain } from './read-plain.ts';

type PlainObject = DataObject & { readonly value: Buffer };

/** The predecessor looks at no more objects than this, and reads the secrets beyond them in part. */
const PREDECESSOR_OBJECTS = 100;

export interface UnsealOptions {
  readonly ignorePredecessorLimit?: boolean;
  readonly now?: number;
}

export type Unsealed =
  | { readonly kind: 'refused'; readonly problems: readonly string[] }
  | { readonly kind: 'unsealed'; readonly secrets: number; readonly objects: number };

/**
 * Writes every sealed secret as plain objects, proves them, and then removes the pages, and with them
 * tombstones and previous versions. Pages outrank plain objects, so a cut run can simply be repeated.
 */
export function unseal(store: TokenStore, options: UnsealOptions = {}): Promise<Unsealed> {
  const { ignorePredecessorLimit, now = Date.now() } = options;
  return store.exclusively(async (view, pages) => {
    const { inventory, contents } = view;
    if (contents.damage.length > 0) {
      return { kind: 'refused', problems: ['some pages cannot be read, and what they hold would be lost'] };
    }
    const secrets = [...contents.paths].filter(([, { plain, current }]) => !plain && !current.deleted);
    const missing = secrets.flatMap(([path, { current }]) => missingObjects(path, current, contents, now));
    const problems = findProblems(view, missing);
    const objects = plainObjects(contents).length + missing.length;
    if (objects > PREDECESSOR_OBJECTS && !ignorePredecessorLimit) {
      problems.push(
        `it makes ${objects} plain objects, and the predecessor reads only ${PREDECESSOR_OBJECTS}`,
      );
    }
    if (problems.length > 0) return { kind: 'refused', problems };

    for (const { label, value } of missing) await inventory.create({ label, value });
    await inventory.prove();
    if (misread(contents, plainObjects(view.contents)).length > 0) {
      await discardTorn(view, missing);
      throw new Error('The token accepted a write and did not keep it. Every secret is still sealed');
    }
    await pages.expectPaths(0);
    // Oldest first, so that no superseded entry comes to light. Some tokens cannot rename, and so not retire.
    for (const remove of ['retire', 'destroy'] as const) {
      for (const page of view.contents.sealed.pages) if (!(await inventory[remove](page))) break;
      await inventory.refresh();
    }
    await pages.collectGarbage();
    await inventory.refresh();
    const [left] = [...view.contents.sealed.pages, ...view.survey.garbage];
    if (left) throw new Error(`The token would not remove ${left.label}`);
    return { kind: 'unsealed', secrets: secrets.length, objects };
  });
}

function plainObjects({ objects }: Contents): DataObject[] {
  return objects.filter(({ kind }) => kind === 'plain');
}

/** The objects for a secret that an earlier, cut run has not already written. */
function missingObjects(path: string, revision: Revision, contents: Contents, now: number): PlainObject[] {
  const { data, metadata, version } = revision;
  // The predecessor's timestamps are whole seconds, and this one must not come before the version.
  const timestamp = new Date(Math.ceil(now / 1000) * 1000).toISOString().replace('.000', '');
  const labels = new Map([
    ...metadata.labels,
    [SYNC_VERSION, String(version.clock)],
    [SYNC_TIMESTAMP, timestamp],
  ]);
  const present = Map.groupBy(plainObjects(contents), ({ label }) => label);
  const object = (label: string, value: Buffer) => ({ handle: '', application: APPLICATION, label, value });
  return [
    ...(present.has(path + METADATA_SUFFIX)
      ? []
      : [object(path + METADATA_SUFFIX, formatMetadataJson({ ...metadata, labels }))]),
    ...[...data]
      .map(([key, value]) => object(key === BARE_KEY ? path : `${path}/${key}`, value))
      .filter(({ label, value }) => !present.get(label)?.some((other) => other.value?.equals(value))),
  ];
}

function findProblems(view: TokenView, missing: readonly PlainObject[]): string[] {
  const { contents, budget } = view;
  const limits = plainLimits(view.profile);
  const problems: string[] = [];
  const report = (name: string, problem: string) => problems.push(`${JSON.stringify(name)} ${problem}`);
  for (const { label, value } of missing) {
    if (Buffer.byteLength(label) > limits.labelBytes)
      report(label, `is a label of over ${limits.labelBytes} bytes`);
    if (parsePageLabel(label)) report(label, 'would be taken for the label of a page');
    if (value.length < limits.minValueBytes) report(label, 'is empty, which a plain object here cannot be');
    if (value.length > limits.maxValueBytes) report(label, `is over ${limits.maxValueBytes} bytes`);
  }
  for (const path of misread(contents, [...plainObjects(contents), ...missing])) {
    const fault = contents.paths.get(path)?.fault;
    report(
      path,
      fault ?? 'would not read back the same: its labels clash with another key, secret or plain object',
    );
  }
  const lastPage = contents.sealed.leastPaths > 0 ? pageCost(budget, []) : NOTHING;
  const peak = plus(view.layout().used, objectsCost(budget, missing), lastPage);
  if (!fits(peak, budget)) {
    problems.push(
      peak.objects > budget.objects
        ? `it takes ${peak.objects} objects, pages included, and the token has room for ${budget.objects}`
        : `it takes ${peak.bytes} bytes, pages included, and the token has room for ${budget.bytes}`,
    );
  }
  return problems;
}

/** The paths that these plain objects alone would not give as `contents` has them. */
function misread({ paths }: Contents, objects: readonly DataObject[]): string[] {
  const read = readPlain(objects);
  const essence = (revision?: Revision) =>
    revision && !revision.deleted ? [revision.data, withoutSyncLabels(revision.metadata)] : undefined;
  return [...new Set([...paths.keys(), ...read.keys()])].filter((path) => {
    const [held, plain] = [paths.get(path), read.get(path)];
    const sealedFault = held && !held.plain && held.fault !== undefined;
    return (
      sealedFault ||
      held?.fault !== plain?.fault ||
      !isDeepStrictEqual(essence(held?.current), essence(plain?.revision))
    );
  });
}

async function discardTorn(
  { inventory, contents }: TokenView,
  written: readonly PlainObject[],
): Promise<void> {
  const wanted = new Map(written.map(({ label, value }) => [label, value]));
  for (const object of plainObjects(contents)) {
    const value = wanted.get(object.label);
    if (value && !object.value?.equals(value)) await inventory.destroy(object);
  }
}
