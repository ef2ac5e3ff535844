import { setTimeout as sleep } from 'node:timers/promises';
import { objectName } from '@hsm/api/resources/delivery-fields';
import { type HSMSecret, hsmSecrets, secretNameOf, storedPathOf } from '@hsm/api/resources/hsm-secret';
import type { Written } from '@hsm/api/rest/secret-schemas';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf, type Kind, type ObjectRef, refOf } from '@hsm/runtime/kube/kind';
import { readyCondition } from '@hsm/runtime/status';
import { Failure } from '@hsm/terminal/failure';
import { withProgress } from '@hsm/terminal/progress';
import { sayBeside } from '@hsm/terminal/show';
import type { Session } from '../connection/session.ts';
import type { CommonOptions } from './define-command.ts';

export interface SyncOptions extends CommonOptions {
  readonly sync?: string;
  readonly type?: string;
  readonly timeout: number;
}

type Target = Required<ObjectRef>;

const LONGEST_PAUSE_MS = 500;
/** A resource that was stalled before the write gets this long to notice it. */
const STALL_GRACE_MS = 3000;

/** Checks, before anything is written, that the HSMSecret can be had. The result makes it and waits. */
export async function planSync(session: Session, path: string, where: string, options: SyncOptions) {
  const target = targetOf(path, where);
  const existing = await session.kube.get(hsmSecrets, target);
  const create = (dryRun: boolean) => {
    const { name, namespace } = session.operator;
    const spec = { parentRef: { name, namespace }, path, secretType: options.type, device: options.device };
    return session.kube
      .create(hsmSecrets as Kind<{ spec: object }>, { metadata: target, spec }, { dryRun })
      .catch((error: unknown) => {
        if (!isKubeError(error, 404) || !error.message.includes('namespaces "')) throw error;
        throw new Failure('notFound', `There is no namespace ${target.namespace}. Create it first.`);
      });
  };
  if (existing) checkReusable(existing, path, options);
  else await create(true);

  return async (written: Written): Promise<void> => {
    if (!existing) await create(false);
    const resource = await withProgress(`Waiting for HSMSecret ${keyOf(target)}`, () =>
      waitUntilCurrent(session, target, written, options.timeout, existing ? STALL_GRACE_MS : 0),
    );
    sayBeside(options.output, `Secret ${target.namespace}/${secretNameOf(resource)} is in sync.`);
  };
}

function targetOf(path: string, where: string): Target {
  const lastSegment = path.slice(path.lastIndexOf('/') + 1);
  const [namespace = '', name = lastSegment.toLowerCase().replaceAll('_', '-'), extra] = where.split('/');
  if (!namespace || extra !== undefined || !objectName.safeParse(name).success) {
    throw new Failure(
      'usage',
      'Use --sync NAMESPACE/NAME, with a name of lower-case letters, digits and "-".',
    );
  }
  return { namespace, name };
}

function checkReusable(resource: HSMSecret, path: string, { type, device }: SyncOptions): void {
  const { spec, metadata, status } = resource;
  const refusal = (problem: string) =>
    new Failure(
      'conflict',
      `HSMSecret ${keyOf(metadata)} ${problem}. Nothing was written.\n` +
        'Edit it, leave out --sync, or choose another name with --sync NAMESPACE/NAME.',
    );
  if (storedPathOf(resource) !== path) throw refusal(`already reads the path ${storedPathOf(resource)}`);
  const source = spec.device ?? status.source?.device;
  if (device && source && refOf(device).name !== refOf(source).name)
    throw refusal(`reads HSMDevice ${source}`);
  if (type !== undefined && spec.secretType !== type) throw refusal(`has the type ${spec.secretType}`);
  if (spec.suspend || !spec.autoSync) throw refusal('is suspended, or has autoSync turned off');
}

async function waitUntilCurrent(
  { kube, client }: Session,
  target: Target,
  { path, version }: Written,
  timeoutSeconds: number,
  graceMs: number,
): Promise<HSMSecret> {
  const isCurrent = async (served: string | undefined) =>
    served === version || served === (await client.describeSecret(path)).version;
  const started = performance.now();
  for (let pauseMs = 20; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_PAUSE_MS)) {
    await sleep(pauseMs);
    const resource = await kube.get(hsmSecrets, target);
    if (!resource) throw new Failure('notFound', `HSMSecret ${keyOf(target)} was deleted meanwhile.`);
    const { metadata, status } = resource;
    const conditions = status.conditions?.filter((each) => each.observedGeneration === metadata.generation);
    const holds = (type: string) => conditions?.some((each) => each.type === type && each.status === 'True');
    if (holds('Ready') && (await isCurrent(status.source?.version))) return resource;
    const waitedMs = performance.now() - started;
    if ((holds('Stalled') && waitedMs > graceMs) || waitedMs > timeoutSeconds * 1000)
      throw notSynced(resource);
  }
}

function notSynced(resource: HSMSecret): Failure {
  const ready = readyCondition(resource);
  const start = `The secret is stored, but HSMSecret ${keyOf(resource.metadata)} is not in sync yet`;
  if (ready?.reason === 'AccessDenied') {
    const device = resource.spec.device ? ` --device ${resource.spec.device}` : '';
    const grant = `kubectl hsm grant ${storedPathOf(resource)} --to ${resource.metadata.namespace}${device}`;
    return new Failure('denied', `${start}: ${ready.message}\nIt syncs by itself after:\n  ${grant}`);
  }
  const cause = ready && ready.status !== 'True' ? `: ${ready.message}` : '. Run kubectl hsm doctor.';
  return new Failure('failed', start + cause);
}
