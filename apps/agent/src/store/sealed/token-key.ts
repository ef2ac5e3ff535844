import { createHash, ECDH, randomBytes } from 'node:crypto';
import { CardError, type Card } from '../../card/card.ts';
import { PageKey } from './page-key.ts';

export const KEY_LABEL = 'hsm-secrets-operator';
/** The private half and the public one. */
export const KEY_OBJECTS = 2;

// Hashed from a published string, so that nobody knows its scalar. With a point of known scalar,
// such as the generator, the public key alone would open every page.
const PEER_X = createHash('sha256').update('hsm-secrets-operator 1 peer point 4').digest('hex');
const PEER_POINT = ECDH.convertKey(`02${PEER_X}`, 'prime256v1', 'hex') as Buffer;

export type TokenKey =
  | { readonly kind: 'ready'; readonly id: Buffer; readonly pageKey: PageKey }
  | { readonly kind: 'none' }
  | { readonly kind: 'unusable'; readonly reason: string };

/** Derives the page key. Of several keys, it takes the one that the labels' `tags` point to. */
export async function loadTokenKey(card: Card, tags: ReadonlySet<string>): Promise<TokenKey> {
  if (!card.profile.ecdh) return { kind: 'unusable', reason: 'it cannot do ECDH on P-256' };
  const keys = (await card.findKeys(KEY_LABEL)).toSorted((a, b) => a.id.compare(b.id));
  let best: TokenKey = { kind: 'none' };
  for (const { id, handle } of keys) {
    try {
      const pageKey = new PageKey(await card.derive(handle, PEER_POINT));
      if (tags.size === 0 || tags.has(pageKey.tag)) return { kind: 'ready', id, pageKey };
      best = { kind: 'ready', id, pageKey };
    } catch (error) {
      const code = await refusalCode(card, error);
      if (best.kind === 'none') best = { kind: 'unusable', reason: `its key refuses ECDH (${code})` };
    }
  }
  return best;
}

export function generateTokenKey(card: Card): Promise<void> {
  return card.generateKey(KEY_LABEL, randomBytes(8));
}

/** The code with which a token that is still there said no. Any other failure is thrown. */
export async function refusalCode(card: Card, error: unknown): Promise<string> {
  if (!(error instanceof CardError) || !error.code.startsWith('CKR_')) throw error;
  await card.probe();
  return error.code;
}
