import { namesOperator } from '@hsm/api/parent-ref';
import type { ParentRef } from '@hsm/api/resources/delivery-fields';
import type { Notice } from '@hsm/runtime/events';
import type { Informer } from '@hsm/runtime/informer';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf, type Kind, type KubeObject } from '@hsm/runtime/kube/kind';
import { WorkQueue, type RunResult } from '@hsm/runtime/queue';
import {
  readyCondition,
  saveStatus,
  statusFor,
  type Condition,
  type StandardStatus,
} from '@hsm/runtime/status';
import type { OperatorContext } from '../context.ts';
import { START_UP_MS } from '../controllers/hsm-device/log-level.ts';
import { counted, syncDurations, syncs } from './metrics.ts';
import { verdictOnFault, type Verdict } from './verdict.ts';

type Resource = KubeObject & { status: StandardStatus };

type ExtraCondition = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

/** What one reconcile found and did. */
export interface Report<T extends Resource> {
  readonly verdict: Verdict;
  /** The fields of the status that change. */
  readonly status?: Partial<T['status']>;
  readonly conditions?: readonly ExtraCondition[];
  /** What was changed. With none, a change of the Ready condition is the event. */
  readonly notices?: readonly Notice[];
  /** The verdict is an ordinary step on the way to Ready, and worth no event. */
  readonly isRoutine?: boolean;
  readonly next?: RunResult;
}

export interface Reconciler<T extends Resource> {
  readonly kind: Kind<T>;
  readonly cache: Informer<T>;
  parentOf(resource: T): ParentRef | undefined;
  /** Resolves with nothing to leave the status as it is. */
  reconcile(resource: T): Promise<Report<T> | undefined>;
  /** Fills in the fields of a status that follow from the verdict. */
  summarize?(status: T['status'], verdict: Verdict): T['status'];
  /** The resource is gone, or no longer ours. */
  forget?(key: string): void;
}

/** Whether an operator has reported on the resource's present spec. */
export function isUpToDate(resource: Resource): boolean {
  return readyCondition(resource)?.observedGeneration === resource.metadata.generation;
}

function parentConditions({ group, kind }: ParentRef): ExtraCondition[] {
  if (group === 'apps' && kind === 'Deployment') return [];
  const message = 'parentRef.group and parentRef.kind have no effect: the operator is an apps Deployment.';
  return [{ type: 'ParentKindHonored', status: 'False', reason: 'UnknownKind', message }];
}

/** Runs a reconciler, and is the one place where its reports become status, events, logs and retries. */
export class Controller<T extends Resource> {
  readonly #queue: WorkQueue;
  readonly #context: OperatorContext;
  readonly #reconciler: Reconciler<T>;
  /** Urgent keys that have yet to start. */
  readonly #urgent = new Set<string>();
  /** Reports that wait for their key's next run. One that is lost costs only its event: status is worked out anew. */
  readonly #unpublished = new Map<string, () => Promise<RunResult>>();
  /** Keys that have been added since their last run began. */
  readonly #changed = new Set<string>();

  constructor(context: OperatorContext, reconciler: Reconciler<T>) {
    this.#context = context;
    this.#reconciler = reconciler;
    const { config, log } = context;
    const name = reconciler.kind.kind;
    this.#queue = new WorkQueue({ name, concurrency: config.concurrency, log, run: (key) => this.#run(key) });
  }

  readonly add = (keys: Iterable<string>, options?: { urgent: boolean }): void => {
    for (const key of keys) {
      if (options?.urgent) this.#urgent.add(key);
      this.#changed.add(key);
      this.#queue.add(key, options);
    }
  };

  run(signal: AbortSignal): Promise<void> {
    const { cache } = this.#reconciler;
    cache.onChange((key, current, previous) => {
      if (intentChanged(current, previous)) this.add([key]);
    });
    this.add(cache.keys());
    counted.add(() => cache.values());
    return this.#queue.run(signal);
  }

  async #run(key: string): Promise<RunResult> {
    const isUrgent = this.#urgent.delete(key);
    const hasChanged = this.#changed.delete(key);
    const publishEarlier = this.#unpublished.get(key);
    if (publishEarlier) {
      this.#unpublished.delete(key);
      const next = await publishEarlier();
      if (!hasChanged) return next;
    }

    const reconciler = this.#reconciler;
    const { kind } = reconciler.kind;
    const resource = reconciler.cache.get(key);
    const parent = resource && reconciler.parentOf(resource);
    if (!resource || !parent || !namesOperator(parent, this.#context.config)) return reconciler.forget?.(key);

    const stopTimer = syncDurations.startTimer({ kind });
    const report = await reconciler.reconcile(resource).catch((error: unknown): Report<T> => {
      this.#context.log.error('Could not sync', { kind, key, error });
      return { verdict: verdictOnFault(error) };
    });
    if (!report) return;
    const publish = async (): Promise<RunResult> => {
      await this.#publish(resource, report, parent);
      syncs.inc({ kind, result: report.verdict.reason === 'SyncFailed' ? 'error' : report.verdict.state });
      return report.next ?? (report.verdict.retry ? 'retry' : undefined);
    };
    // A status costs the API server several times what a Secret does, so a rotation writes every Secret first.
    const staysReady = report.verdict.state === 'converged' && readyCondition(resource)?.status === 'True';
    if (!isUrgent || !staysReady || this.#urgent.size === 0) return publish().finally(stopTimer);
    stopTimer();
    this.#unpublished.set(key, publish);
    this.#queue.add(key);
  }

  async #publish(resource: T, report: Report<T>, parent: ParentRef): Promise<void> {
    const { kube, events } = this.#context;
    const reconciler = this.#reconciler;
    const { verdict, conditions = [], notices = [] } = report;
    const status = {
      ...resource.status,
      ...report.status,
      ...statusFor(resource, verdict, [...conditions, ...parentConditions(parent)]),
    };

    const { state, reason, message } = verdict;
    const isGood = state === 'converged';
    const isTransition = readyCondition(resource)?.reason !== reason;
    const all = [...notices];
    if (isTransition && !report.isRoutine && (!isGood || notices.length === 0)) {
      all.push({ type: isGood || reason === 'Suspended' ? 'Normal' : 'Warning', reason, message });
    }
    for (const notice of all) this.#log(resource, notice);

    // Our own write to its metadata may have moved it on.
    const latest = reconciler.cache.get(keyOf(resource.metadata));
    if (latest?.metadata.uid !== resource.metadata.uid) return;
    const [saved] = await Promise.all([
      saveStatus(kube, reconciler.kind, latest, reconciler.summarize?.(status, verdict) ?? status),
      ...all.map((notice) => events.record(resource, notice)),
    ]);
    if (saved) reconciler.cache.remember(saved);
  }

  #log({ kind, metadata }: T, { type, reason, message }: Notice): void {
    const withoutDevice = performance.now() < START_UP_MS ? 'info' : 'error';
    const level = reason === 'DeviceUnavailable' ? withoutDevice : type === 'Warning' ? 'warn' : 'info';
    this.#context.log[level](message, { kind, key: keyOf(metadata), reason });
  }
}
