import * as z from 'zod';
import { decodeValues, encodeValues } from '../rest/values.ts';

/** A backup that cannot be written or opened. The message holds nothing from inside it. */
export class BackupError extends Error {
  override readonly name = 'BackupError';
}

interface BackupMetadata {
  readonly description: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly format: string;
  readonly dataType: string;
  readonly createdAt: string;
  readonly source: string;
}

export interface BackupSecret {
  readonly path: string;
  readonly data: ReadonlyMap<string, Uint8Array>;
  readonly metadata: BackupMetadata;
}

export interface Backup {
  /** RFC 3339. */
  readonly createdAt: string;
  readonly secrets: readonly BackupSecret[];
}

const FORMAT = 'hsm-secrets-backup';
const VERSION = 1;

// `z.record` drops a key named `__proto__`.
const dictionary = (value: z.ZodType<string>) =>
  z
    .preprocess(
      (input) => (z.util.isObject(input) ? Object.entries(input) : undefined),
      z.array(z.tuple([z.string(), value])),
    )
    .transform((pairs) => Object.fromEntries(pairs));

const text = z.string().default('');
const header = z.object({ format: z.literal(FORMAT), version: z.int().positive() });
const body = z.object({
  createdAt: z.string(),
  secrets: z.array(
    z.object({
      path: z.string(),
      data: dictionary(z.base64()).transform(decodeValues),
      metadata: z
        .object({
          description: text,
          labels: dictionary(z.string()).default({}),
          format: text,
          dataType: text,
          createdAt: text,
          source: text,
        })
        .prefault({}),
    }),
  ),
});

/** The JSON that a backup file holds once decrypted. */
export function formatBackup({ createdAt, secrets }: Backup): string {
  const document = {
    format: FORMAT,
    version: VERSION,
    createdAt,
    secrets: secrets.map(({ path, data, metadata }) => ({
      path,
      data: encodeValues(data),
      metadata,
    })),
  };
  return `${JSON.stringify(document, undefined, 2)}\n`;
}

export function parseBackup(json: string): Backup {
  const document = tryJson(json);
  const { data: declared } = header.safeParse(document);
  if (!declared) throw new BackupError('The file was decrypted, but it is not a backup of HSM secrets.');
  if (declared.version > VERSION) {
    throw new BackupError(`The backup has format ${declared.version}. Upgrade this program to open it.`);
  }
  const parsed = body.safeParse(document);
  if (!parsed.success) {
    const place = parsed.error.issues[0]?.path.slice(0, 3).join('.');
    throw new BackupError(`The backup is malformed at ${place}.`);
  }
  const { secrets } = parsed.data;
  if (new Set(secrets.map(({ path }) => path)).size < secrets.length) {
    throw new BackupError('The backup is malformed: it lists a path twice.');
  }
  return parsed.data;
}

function tryJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    // The parser's error quotes the text.
    return undefined;
  }
}
