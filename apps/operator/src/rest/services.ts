import type { Cache } from '@hsm/runtime/cache';
import type { Namespace } from '@hsm/runtime/kube/kinds';
import type { Log } from '@hsm/runtime/log';
import type { Config } from '../config.ts';
import type { Fleet, TokenAdmin } from '../fleet/fleet.ts';
import type { Vault } from '../vault/vault.ts';
import type { Reviews } from './auth/reviews.ts';
import type { Resources } from './resources.ts';

/** What the routes work with. */
export interface Services {
  readonly config: Pick<Config, 'namespace'>;
  readonly log: Log;
  readonly fleet: Fleet;
  readonly vault: Vault;
  readonly admin: TokenAdmin;
  readonly reviews: Reviews;
  readonly namespaces: Pick<Cache<Namespace>, 'values'>;
  readonly resources: Resources;
}
