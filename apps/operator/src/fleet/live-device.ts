import { isDeepStrictEqual } from 'node:util';
import { durationMs } from '@hsm/api/resources/duration';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { DEFAULT_GRACE_PERIOD, type HSMPool } from '@hsm/api/resources/hsm-pool';
import { keyOf } from '@hsm/runtime/kube/kind';
import type { DevicePins } from '../pins/pin-store.ts';
import type { Agent } from './agents.ts';
import type { Device } from './fleet.ts';
import type { Ledger } from './ledger.ts';
import { LiveToken, type Placement } from './live-token.ts';
import { isFleeting, isProblemReason, stateOf, type Problem } from './problem.ts';
import type { DeviceSurvey } from './trust.ts';

export interface DeviceFacts {
  readonly resource: HSMDevice;
  readonly pool: HSMPool | undefined;
  readonly pins: DevicePins;
  /** Those on the nodes that it selects. */
  readonly agents: readonly Agent[];
  readonly placements: readonly Placement[];
  /** Tokens passed over because another has the same serial. */
  readonly duplicates: readonly Placement[];
}

export class LiveDevice implements Device, DeviceSurvey {
  readonly key: string;
  readonly #ledger: Ledger;
  #outline: unknown;
  #indexes: unknown[] = [];
  facts: DeviceFacts;
  tokens: readonly LiveToken[] = [];
  problem: Problem | undefined;
  settled = false;

  constructor(facts: DeviceFacts, ledger: Ledger) {
    this.key = keyOf(facts.resource.metadata);
    this.facts = facts;
    this.#ledger = ledger;
  }

  get resource(): HSMDevice {
    return this.facts.resource;
  }

  get pool(): HSMPool | undefined {
    return this.facts.pool;
  }

  get sightings(): readonly Placement[] {
    return this.facts.placements;
  }

  get allAgentsReported(): boolean {
    return this.facts.agents.every((agent) => agent.reported);
  }

  get gracePeriodMs(): number {
    return durationMs(this.facts.pool?.spec.gracePeriod ?? DEFAULT_GRACE_PERIOD);
  }

  get recordProblem(): Problem | undefined {
    const { fault } = this.#ledger;
    return fault ? { reason: 'RecordUnreadable', message: fault } : undefined;
  }

  token(serial: string): LiveToken | undefined {
    return this.tokens.find((token) => token.serial === serial);
  }

  /** Returns whether something changed that may affect any path. */
  update(facts: DeviceFacts, now: number): boolean {
    this.facts = facts;
    this.tokens = this.#updateTokens(now);
    this.problem = this.tokens.some((token) => token.available) ? undefined : this.#diagnose();
    this.settled ||=
      facts.agents.every((agent) => agent.reported || agent.failure !== undefined) &&
      this.tokens.every((token) => token.problem?.reason !== 'Opening');

    const [outline, indexes] = [this.#outline, this.#indexes];
    this.#indexes = this.tokens.map((token) => token.index);
    this.#outline = [
      facts.resource.metadata.generation,
      this.settled,
      this.problem,
      this.gracePeriodMs,
      this.tokens.map(({ serial, node, trust, available, fingerprint, returnedAt, status }) => [
        [serial, node, trust, available, fingerprint, returnedAt],
        [status?.store?.damage, status?.store?.readOnlyReason],
      ]),
    ];
    return !isDeepStrictEqual(outline, this.#outline) || indexes.some((old, i) => old !== this.#indexes[i]);
  }

  /** Why an agent cannot use this device's settings. */
  faultsOn(agent: Agent): Problem[] {
    return (agent.session?.report.faults ?? [])
      .filter((fault) => fault.device === this.key)
      .map(({ reason, message }) => ({
        reason: isProblemReason(reason) ? reason : 'LibraryFailed',
        message: `On node ${agent.node}: ${message}`,
      }));
  }

  #updateTokens(now: number): LiveToken[] {
    const { resource, placements } = this.facts;
    const recorded = this.#ledger.value.tokens.filter(
      ({ owner, trust }) => owner === resource.metadata.uid && trust !== 'forgotten',
    );
    const serials = new Set(
      [...recorded, ...placements.map(({ status }) => status)].map(({ serial }) => serial),
    );
    // Someone may still hold a token that drops off the list, and it must refuse them too.
    const tokens = [...serials.union(new Set(this.tokens.map(({ serial }) => serial)))].map((serial) => {
      const token = this.token(serial) ?? new LiveToken(serial, this.#ledger);
      token.update(
        { ...this.facts, placement: placements.find(({ status }) => status.serial === serial) },
        now,
      );
      return token;
    });
    const rank = (token: LiveToken) => (token.node === resource.spec.mirroring.primaryNode ? 0 : 1);
    return tokens
      .filter(({ serial }) => serials.has(serial))
      .toSorted((a, b) => rank(a) - rank(b) || (a.serial < b.serial ? -1 : 1));
  }

  #diagnose(): Problem {
    const { pins, agents } = this.facts;
    if (this.recordProblem) return this.recordProblem;
    if (pins.problem) return pins.problem;
    const problemsOf = (tokens: readonly LiveToken[]) => tokens.flatMap((token) => token.problem ?? []);
    const approved = problemsOf(this.tokens.filter((token) => token.trust === 'approved'));
    const [first] = [
      ...approved.filter(({ reason }) => isFleeting(reason)),
      ...approved.filter((problem) => stateOf(problem) === 'stalled'),
      ...agents.flatMap((agent) => this.faultsOn(agent)),
      ...approved,
      ...problemsOf(this.tokens),
    ];
    if (first) return first;
    if (agents.length === 0) {
      return {
        reason: 'NoAgent',
        message: "No agent runs on a selected node. Check spec.nodeSelector and the agent DaemonSet's own.",
      };
    }
    const silent = agents.find((agent) => agent.failure !== undefined);
    if (silent) {
      const message = `No token yet, and agent ${silent.podName} is not answering. The HSMPool gives the cause.`;
      return { reason: 'AgentUnreachable', message };
    }
    return this.allAgentsReported
      ? { reason: 'NoToken', message: 'No token yet. Plug one in, or check spec.discovery and spec.pkcs11.' }
      : { reason: 'Discovering', message: 'The agents are looking for tokens.' };
  }
}
