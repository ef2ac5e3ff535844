import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { PinError } from './pin-rules.ts';
import type { TokenInfo } from './token-info.ts';

const DEADLINE_MS = 30_000;

/**
 * Asks the card itself whether it was ever initialised. OpenSC also shows a card that it failed to read as
 * blank, and a Pico asks for no PIN before it erases itself.
 */
export async function confirmBlank(
  { slotDescription }: TokenInfo,
  env?: Record<string, string>,
): Promise<void> {
  const { stdout, stderr } = await promisify(execFile)('sc-hsm-tool', {
    env: { ...process.env, ...env },
    timeout: DEADLINE_MS,
  }).catch(() => ({ stdout: '', stderr: '' }));
  const askedOurCard = stderr.includes(`Using reader with a card: ${slotDescription.replace(/\.\.\.$/, '')}`);
  if (!askedOurCard || !stdout.includes('has never been initialized')) {
    throw new PinError(
      'NOT_TRIED',
      'The token looks blank, but sc-hsm-tool does not confirm that it was never initialised',
    );
  }
}
