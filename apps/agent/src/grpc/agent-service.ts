import { PinOutcome, type AgentServiceImplementation, type PinResult } from '@hsm/protocol/agent';
import { agentError } from '@hsm/protocol/errors';
import { PinError } from '../card/pin-rules.ts';
import type { Report } from '../tokens/reports.ts';
import type { TokenSet } from '../tokens/token-set.ts';
import { indexChanges } from './index-changes.ts';

const MIN_DIGEST_KEY_BYTES = 16;

async function pinResult(attempt: Promise<void>): Promise<PinResult> {
  try {
    await attempt;
    return { outcome: PinOutcome.ACCEPTED, message: '' };
  } catch (error) {
    if (error instanceof PinError) return { outcome: PinOutcome[error.outcome], message: error.message };
    throw error;
  }
}

export function agentService(tokens: TokenSet): AgentServiceImplementation {
  const reply = <Fields extends object>(fields: Fields) => ({ ...fields, sequence: tokens.reports.sequence });
  return {
    async configure(request) {
      await tokens.configure(request);
      return {};
    },

    async *watch({ digestKey }, { signal }) {
      if (digestKey.length < MIN_DIGEST_KEY_BYTES) {
        throw agentError('invalid', `The digest key must have at least ${MIN_DIGEST_KEY_BYTES} bytes`);
      }
      let sent: Report['indexes'] = new Map();
      for await (const { sequence, status, indexes } of tokens.reports.watch(signal)) {
        yield { ...status, sequence, changes: indexChanges(sent, indexes, digestKey) };
        sent = indexes;
      }
    },

    async login(request, { signal }) {
      return reply({ result: await pinResult(tokens.worker(request.serial).login(request, signal)) });
    },

    async logout({ serial }, { signal }) {
      await tokens.worker(serial).loggedOut(signal);
      return reply({});
    },

    async read({ serial, paths, previous }) {
      const { index } = tokens.worker(serial).ready().snapshot;
      const sound = paths.flatMap((path) => index.get(path) ?? []).filter((held) => !held.fault);
      return { entries: sound.flatMap((held) => (previous ? held.previous : held.current) ?? []) };
    },

    async write({ serial, mutations }, { signal }) {
      return reply({
        results: await tokens.worker(serial).withStore(signal, (store) => store.write(mutations)),
      });
    },

    async reindex({ serial }, { signal }) {
      await tokens.worker(serial).reindex(signal);
      return reply({});
    },

    async acceptDamage({ serial }, { signal }) {
      await tokens.worker(serial).withStore(signal, (store) => store.acceptDamage());
      return reply({});
    },

    async changePin({ serial, newPin, newPinId }, { signal }) {
      return reply({ result: await pinResult(tokens.worker(serial).changePin(newPin, newPinId, signal)) });
    },

    async provision({ serial, soPin, pin, label }, { signal }) {
      const result = await pinResult(
        tokens.worker(serial).loggedOut(signal, (card) => card.provision(soPin, pin, label)),
      );
      if (result.outcome !== PinOutcome.ACCEPTED) throw agentError('notReady', result.message);
      return reply({});
    },

    async unblock({ serial, soPin, pin }, { signal }) {
      return reply({
        result: await pinResult(tokens.worker(serial).loggedOut(signal, (card) => card.unblock(soPin, pin))),
      });
    },
  };
}
