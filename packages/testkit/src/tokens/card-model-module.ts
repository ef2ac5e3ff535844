import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtempDisposable, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { repositoryRoot } from '../repository.ts';
import { runCommand } from '../run-command.ts';
import { softHsmModule, TOKEN_SO_PIN } from './soft-token.ts';

export const MUTATING_CALLS = [
  'C_CreateObject',
  'C_DestroyObject',
  'C_SetAttributeValue',
  'C_GenerateKeyPair',
  'C_SetPIN',
  'C_InitPIN',
  'C_InitToken',
] as const;
export const CALLS = [
  ...MUTATING_CALLS,
  'C_OpenSession',
  'C_Login',
  'C_GetSessionInfo',
  'C_FindObjectsInit',
  'C_GetAttributeValue',
  'C_DeriveKey',
  'C_GenerateRandom',
] as const;
export const COUNTERS = [...CALLS, 'valueReads', 'wrongPins'] as const;
const SETTINGS = [
  'unplugged',
  'plugs',
  'loginsEnded',
  'blank',
  'triesLeft',
  'maxObjects',
  'latencyMs',
  'failedWrites',
  'truncatesWrites',
  'cutAt',
  'cutPoint',
  'hangIn',
  'crashIn',
] as const;

/** A card's state file holds these 32-bit numbers, then these texts. No call comes first, so 0 can mean none. */
export const FIELDS = [...SETTINGS, ...COUNTERS];
export const TEXTS = ['reader', 'serial', 'label', 'manufacturer'] as const;
const TEXT_BYTES = 128;
export const textOffset = (index: number) => 4 * FIELDS.length + TEXT_BYTES * index;
export const STATE_BYTES = textOffset(TEXTS.length);
export const CUT_POINTS = { before: 1, inside: 2, after: 3 };
export const ANY_CALL = -1;
/** An object with this value can be neither read nor destroyed. */
export const BROKEN_VALUE = 'card-model: half destroyed';

/** Compiles the card model, once for each version of its source, and gives the library's path. */
export async function cardModelModule(): Promise<string> {
  const source = join(import.meta.dirname, 'card-model.c');
  const layout = [
    ...Object.entries({
      STATE_BYTES,
      ANY_CALL,
      BROKEN_VALUE,
      FIRST_SO_PIN: TOKEN_SO_PIN,
      SOFTHSM: softHsmModule(),
    }),
    ...Object.entries(CUT_POINTS).map(([name, value]) => [`CUT_${name}`, value]),
    ...FIELDS.map((name, index) => [`FIELD_${name}`, index]),
    ...TEXTS.map((name, index) => [`TEXT_${name}`, textOffset(index) / 4]),
  ]
    .map(([name, value]) => `#define ${name} ${JSON.stringify(value)}\n`)
    .join('');
  const version = createHash('sha256')
    .update(layout)
    .update(await readFile(source))
    .digest('hex')
    .slice(0, 16);
  const cache = join(repositoryRoot, 'node_modules/.cache/card-model');
  const library = join(cache, `card-model-${version}.so`);
  if (existsSync(library)) return library;

  await mkdir(cache, { recursive: true });
  const work = await mkdtempDisposable(join(cache, 'build-'));
  try {
    const headers = join(repositoryRoot, 'node_modules/pkcs11js/includes/pkcs11');
    const built = join(work.path, 'card-model.so');
    await writeFile(join(work.path, 'layout.h'), layout);
    await runCommand('cc', [
      '-shared',
      '-fPIC',
      '-Wall',
      `-I${headers}`,
      `-I${work.path}`,
      '-o',
      built,
      source,
      '-ldl',
    ]);
    await rename(built, library);
  } finally {
    await work.remove();
  }
  return library;
}
