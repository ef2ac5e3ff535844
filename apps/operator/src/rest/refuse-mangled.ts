import { ApiError } from '@hsm/api/rest/api-error';
import * as z from 'zod';
import { namedDevices } from './choose-device.ts';
import type { Call } from './route.ts';

const ADVICE = 'Upgrade kubectl-hsm. If the value is meant, send it with PUT or PATCH.';

/**
 * The predecessor's plugin, which writes with POST, damages values in two ways. It replaces each byte
 * that is not UTF-8 with U+FFFD, and its merge decodes any kept value that happens to be valid base64.
 */
export async function refuseMangled(
  call: Call,
  path: string,
  data: Record<string, string> = {},
): Promise<void> {
  const texts = Object.entries(data);
  if (texts.some(([, text]) => text.includes('\uFFFD'))) {
    throw new ApiError('invalid_secret', `${path}: a value was damaged on its way to UTF-8 text. ${ADVICE}`);
  }
  for (const device of namedDevices(call)) {
    // For anyone else, the comparison would be a way to test guesses.
    if (!(await call.permissions.mayUse(device, 'read', path))) continue;
    const lookup = await call.vault.read(device.key, path);
    if (lookup.kind !== 'found') continue;
    const [key] = texts.find(([name, text]) => decodesTo(lookup.secret.data.get(name), text)) ?? [];
    if (key !== undefined) {
      throw new ApiError('invalid_secret', `${path}: ${key} would become its own base64 decoding. ${ADVICE}`);
    }
  }
}

const base64 = z.base64();

function decodesTo(stored: Buffer | undefined, text: string): boolean {
  if (!stored?.length) return false;
  // Go's decoder skips line ends.
  const encoded = stored.toString('latin1').replaceAll(/[\r\n]/g, '');
  return base64.safeParse(encoded).success && Buffer.from(encoded, 'base64').equals(Buffer.from(text));
}
