import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { TokenState, type TokenStatus } from '@hsm/protocol/agent';
import type { Entry, Mutation, MutationResult, Summary } from '@hsm/protocol/secret';
import { nextStep, type PinStep } from '../pins/next-step.ts';
import type { DevicePins } from '../pins/pin-store.ts';
import type { AgentSession } from './agent-link.ts';
import type { Agent } from './agents.ts';
import type { Token } from './fleet.ts';
import { recordOf, type Ledger, type TokenRecord } from './ledger.ts';
import type { Problem } from './problem.ts';
import { standingOf, type Sighting, type Standing } from './trust.ts';

export interface Placement extends Sighting {
  readonly session: AgentSession;
}

export interface TokenFacts {
  readonly resource: HSMDevice;
  readonly pins: DevicePins;
  readonly agents: readonly Agent[];
  readonly placement: Placement | undefined;
}

export class LiveToken implements Token {
  readonly serial: string;
  readonly #ledger: Ledger;
  #index: ReadonlyMap<string, Summary> | undefined;
  node = '';
  standing: Standing = 'stranger';
  record: TokenRecord | undefined;
  placement: Placement | undefined;
  /** What the leader should do with it next. Unset while it is away or not approved. */
  step: PinStep | undefined;
  problem: Problem | undefined;
  unavailableSince: number | undefined;

  constructor(serial: string, ledger: Ledger) {
    this.serial = serial;
    this.#ledger = ledger;
  }

  get trust(): Token['trust'] {
    return this.standing === 'approved' || this.standing === 'forgotten' ? this.standing : 'waiting';
  }

  get available(): boolean {
    return this.problem === undefined;
  }

  get status(): TokenStatus | undefined {
    return this.placement?.status;
  }

  get index(): ReadonlyMap<string, Summary> | undefined {
    return this.#index;
  }

  get fingerprint(): string | undefined {
    return this.record?.fingerprint;
  }

  get returnedAt(): number | undefined {
    return this.record?.returnedAt;
  }

  update({ resource, pins, agents, placement }: TokenFacts, now: number): void {
    const state = this.#ledger.value;
    const index = placement?.session.indexes.get(this.serial);
    // On a follower, the record of a token's first key can overtake the agent's report of it.
    const awaitsKey =
      this.available &&
      index === this.#index &&
      !this.status?.store?.keyFingerprint &&
      !placement?.status.store?.keyFingerprint;
    this.placement = placement;
    this.record = recordOf(state, this.serial);
    this.node = placement?.node ?? this.record?.node ?? '';
    this.standing = standingOf(state, resource, this.serial, awaitsKey ? undefined : placement?.status, now);
    const history = this.standing === 'approved' ? this.record?.pins : undefined;
    this.step =
      placement && history && nextStep(placement.status, history, pins, resource.spec.pkcs11.autoProvision);
    const isOpen = history && index && placement?.status.state === TokenState.READY;
    this.problem = isOpen ? undefined : this.#diagnose(agents);
    if (isOpen) this.#index = index;
    else if (this.trust !== 'approved') this.#index = undefined;
    this.unavailableSince = isOpen ? undefined : (this.unavailableSince ?? now);
  }

  async read(paths: readonly string[], { previous = false } = {}): Promise<Entry[]> {
    const request = { serial: this.serial, paths: [...paths], previous };
    return (await this.#session().call((agent, options) => agent.read(request, options))).entries;
  }

  async write(mutations: readonly Mutation[]): Promise<MutationResult[]> {
    const request = { serial: this.serial, mutations: [...mutations] };
    return (await this.#session().change((agent, options) => agent.write(request, options))).results;
  }

  async reindex(): Promise<void> {
    await this.#session().change((agent, options) => agent.reindex({ serial: this.serial }, options));
  }

  async acceptDamage(): Promise<void> {
    await this.#session().change((agent, options) => agent.acceptDamage({ serial: this.serial }, options));
  }

  clearReturned(): Promise<void> {
    const cleared = this.returnedAt;
    return this.#ledger.update((state) => {
      const record = recordOf(state, this.serial);
      if (record && record.returnedAt === cleared) record.returnedAt = undefined;
    });
  }

  #session(): AgentSession {
    if (this.problem || !this.placement) throw new Error(this.problem?.message);
    return this.placement.session;
  }

  #diagnose(agents: readonly Agent[]): Problem {
    const name = `Token ${this.serial} on node ${this.node}`;
    const approve = `run: kubectl hsm devices approve ${this.serial}`;
    switch (this.standing) {
      case 'stranger':
        return { reason: 'TokenNotApproved', message: `${name} is new. If it is yours, ${approve}` };
      case 'replaced':
        return {
          reason: 'TokenReplaced',
          message: `${name} lacks the key recorded for that serial, so it was wiped or is another token. To use it, ${approve}`,
        };
      case 'forgotten':
        return { reason: 'TokenForgotten', message: `${name} was forgotten. To use it again, ${approve}` };
      case 'approved':
      case 'enrolling':
    }
    if (this.step?.action === 'wait') return this.step.problem;
    if (this.placement) return { reason: 'Opening', message: `${name} is being opened.` };
    const agent = agents.find(({ node, session }) => node === this.node && session);
    if (agent && !agent.reported) return { reason: 'Discovering', message: `${name} is being looked for.` };
    if (agent) {
      return {
        reason: 'TokenAbsent',
        message: `${name} is not there. Plug it in or, if it is lost, run: kubectl hsm devices forget ${this.serial}`,
      };
    }
    return {
      reason: 'AgentUnreachable',
      message: `${name} is out of reach, since no agent there is answering. Check the node, its agent pod and spec.nodeSelector.`,
    };
  }
}
