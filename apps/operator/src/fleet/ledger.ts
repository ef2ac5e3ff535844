import { configMaps } from '@hsm/runtime/kube/kinds';
import * as z from 'zod';
import type { OperatorContext } from '../context.ts';
import { pinHistory, type PinHistory } from '../pins/pin-history.ts';
import { ClusterDocument } from './cluster-document.ts';

const tokenRecord = z.object({
  serial: z.string(),
  /** The UID of its HSMDevice. */
  owner: z.string(),
  /** `replaced`: it came back under its serial without the recorded key. */
  trust: z.enum(['approved', 'forgotten', 'replaced']),
  node: z.string(),
  fingerprint: z.string().optional(),
  returnedAt: z.number().optional(),
  /** Kept so that a rotation respects the rules of a token that is away. */
  minPinLength: z.number().default(0),
  maxPinLength: z.number().default(0),
  pins: pinHistory,
});

const ledgerState = z.object({
  tokens: z.array(tokenRecord).default([]),
  /** By HSMDevice UID: until when a token is approved just by appearing, in epoch milliseconds. */
  enrolments: z.record(z.string(), z.number()).default({}),
});

export type TokenRecord = z.output<typeof tokenRecord>;
export type LedgerState = z.output<typeof ledgerState>;

/** What must be remembered of each token. It outlives HSMDevices, so recreating one repeats no PIN try. */
export type Ledger = ClusterDocument<LedgerState>;

export function createLedger(context: OperatorContext): Ledger {
  return new ClusterDocument(context, configMaps, 'tokens', ledgerState);
}

export function recordOf(state: LedgerState, serial: string): TokenRecord | undefined {
  return state.tokens.find((record) => record.serial === serial);
}

export function updatePins(
  ledger: Ledger,
  serial: string,
  change: (history: PinHistory) => PinHistory,
): Promise<void> {
  return ledger.update((state) => {
    const record = recordOf(state, serial);
    if (!record) throw new Error(`Token ${serial} is not recorded`);
    record.pins = change(record.pins);
  });
}
