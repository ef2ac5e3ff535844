import { parseEnv } from '@hsm/api/files/parse-env';
import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { kubernetesKeyProblem } from '@hsm/api/names';
import { type EncodedValues, encodeValues } from '@hsm/api/rest/values';
import { size } from '../wording.ts';

export interface DraftRow {
  readonly id: number;
  readonly key: string;
  readonly value: string | File;
}

/** Keys and values as the user is typing them. */
export interface Draft {
  readonly rows: readonly DraftRow[];
  /** Pasted `.env` text that has not been turned into rows. Unset while its box is closed. */
  readonly env?: string | undefined;
}

let lastId = 0;

export function newRow(key = '', value = ''): DraftRow {
  return { id: ++lastId, key, value };
}

/** Turns the pasted text into rows and drops blank ones. Throws if the text cannot be understood. */
export function settle({ rows, env }: Draft): DraftRow[] {
  const pasted = env?.trim() ? [...parseEnv(env, () => {})].map(([key, value]) => newRow(key, value)) : [];
  return [...rows.filter((row) => row.key !== '' || row.value !== ''), ...pasted];
}

/** How the pasted text will be read, to be shown while the user types. */
export function preview(env = ''): { values: Map<string, string>; remarks: string[] } {
  const remarks: string[] = [];
  try {
    return { values: parseEnv(env, (remark) => remarks.push(remark)), remarks };
  } catch {
    // `settle` reports it, once the text is complete.
    return { values: new Map(), remarks };
  }
}

/** Another tool may have stored a key with spaces around it, and its value can still be changed. */
export function storedKey(typed: string, existing: readonly string[]): string {
  return existing.includes(typed) ? typed : typed.trim();
}

export async function draftValues(draft: Draft, existing: readonly string[] = []): Promise<EncodedValues> {
  const values = new Map<string, Uint8Array>();
  for (const row of settle(draft)) {
    const key = storedKey(row.key, existing);
    if (key === '') throw new Error('Every value needs a key.');
    const problem = !existing.includes(key) && kubernetesKeyProblem(key);
    if (problem) throw new Error(`The key ${key} is not allowed: ${problem}.`);
    if (values.has(key)) throw new Error(`The key ${key} is there twice. Remove one.`);
    const content = new Blob([row.value]);
    if (content.size > MAX_SECRET_BYTES) {
      throw new Error(
        `${key} is ${size(content.size)}, and a secret holds at most ${size(MAX_SECRET_BYTES)}.`,
      );
    }
    values.set(key, new Uint8Array(await content.arrayBuffer()));
  }
  if (values.size === 0) throw new Error('Add at least one key.');
  return encodeValues(values);
}
