import type { OperatorContext } from '../context.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Vault } from '../vault/vault.ts';
import type { TargetStore } from './target-store.ts';
import type { TargetKind } from './target.ts';

/** What the leader's controllers of HSMSecret, ClusterHSMSecret and HSMPushSecret share. */
export interface Services extends OperatorContext {
  readonly fleet: Fleet;
  readonly vault: Vault;
  readonly stores: Readonly<Record<TargetKind, TargetStore>>;
}
