import type { OperatorContext } from '../context.ts';
import type { Fleet, TokenAdmin } from '../fleet/fleet.ts';
import type { Vault } from '../vault/vault.ts';
import type { Reviews } from './auth/reviews.ts';

/** What the routes work with. */
export interface Services extends OperatorContext {
  readonly fleet: Fleet;
  readonly vault: Vault;
  readonly admin: TokenAdmin;
  readonly reviews: Reviews;
}
