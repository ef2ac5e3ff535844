import { grantedPatterns, matchesPath } from '@hsm/api/access';
import { ApiError } from '@hsm/api/rest/api-error';
import { type Right, RIGHTS } from '@hsm/api/rest/rights';
import { refOf } from '@hsm/runtime/kube/kind';
import type { Device } from '../../fleet/fleet.ts';
import type { Services } from '../services.ts';
import type { Question, User } from './reviews.ts';

/** Leaves most of the connection pool to the controllers. */
const REVIEWS_AT_ONCE = 16;

const NEEDS_WRITE_GRANT: ReadonlySet<Right> = new Set(['create', 'update', 'delete', 'restore']);

/** No `access` rule can hand these to another namespace. */
const isDeviceWide = (right: Right) => ['tokens', 'pins'].includes(RIGHTS[right].resource);

/** The paths of one device on which a caller holds a right. */
export class Scope {
  readonly device: Device;
  readonly patterns: readonly string[];

  constructor(device: Device, patterns: readonly string[]) {
    this.device = device;
    this.patterns = [...new Set(patterns)];
  }

  covers(path: string): boolean {
    return this.patterns.some((pattern) => matchesPath(pattern, path));
  }
}

/**
 * What one caller may do. A right held in a device's namespace covers the device and all its paths.
 * Held in another namespace, it covers the paths that the device's `access` rules grant to that one.
 */
export class Permissions {
  readonly user: User;
  readonly #services: Pick<Services, 'reviews' | 'namespaces'>;

  constructor(user: User, services: Pick<Services, 'reviews' | 'namespaces'>) {
    this.user = user;
    this.#services = services;
  }

  holdsIn(namespace: string | undefined, right: Right): Promise<boolean> {
    return this.allows({ ...RIGHTS[right], namespace });
  }

  holdsOn(device: Device, right: Right): Promise<boolean> {
    return this.holdsIn(refOf(device.key).namespace, right);
  }

  allows(question: Question): Promise<boolean> {
    return this.#services.reviews.allows(this.user, question);
  }

  /** Without `path`, on any. It asks only namespaces with a grant, and stops at the first that allows it. */
  async mayUse(device: Device, right: Right, path?: string): Promise<boolean> {
    if (await this.holdsOn(device, right)) return true;
    if (isDeviceWide(right)) return false;
    const granted = [...this.#grants(device, right)]
      .filter(([, patterns]) => path === undefined || new Scope(device, patterns).covers(path))
      .map(([namespace]) => namespace);
    // A ServiceAccount's role is most likely in its own namespace.
    const home = /^system:serviceaccount:([^:]+):/.exec(this.user.username)?.[1];
    if (home && granted.includes(home) && (await this.holdsIn(home, right))) return true;
    const { done } = await this.namespacesAllowing(RIGHTS[right], granted).next();
    return !done;
  }

  async scope(device: Device, right: Right): Promise<Scope> {
    if (await this.holdsOn(device, right)) return new Scope(device, ['*']);
    const grants = this.#grants(device, right);
    const allowed = await Array.fromAsync(this.namespacesAllowing(RIGHTS[right], [...grants.keys()]));
    return new Scope(
      device,
      allowed.flatMap((namespace) => grants.get(namespace) ?? []),
    );
  }

  async *namespacesAllowing(question: Question, namespaces: readonly string[]): AsyncGenerator<string> {
    for (let start = 0; start < namespaces.length; start += REVIEWS_AT_ONCE) {
      const some = namespaces.slice(start, start + REVIEWS_AT_ONCE);
      const answers = await Promise.all(some.map((namespace) => this.allows({ ...question, namespace })));
      yield* some.filter((_, index) => answers[index]);
    }
  }

  /** Made from the request alone, so it cannot show whether a path or device exists. */
  forbidden(right: Right, path?: string): ApiError {
    const { verb, resource } = RIGHTS[right];
    const elsewhere = isDeviceWide(right)
      ? ''
      : `, or in a namespace that its spec.access lets ${NEEDS_WRITE_GRANT.has(right) ? 'write' : 'read'} ${path ?? 'some path'}`;
    return new ApiError(
      'forbidden',
      `${this.user.username} needs a role that allows "${verb}" on ${resource}.hsm.j5t.io in the HSMDevice's namespace${elsewhere}.`,
    );
  }

  /** The path patterns granted to each namespace that has any. */
  #grants(device: Device, right: Right): Map<string, string[]> {
    const write = NEEDS_WRITE_GRANT.has(right);
    const grants = new Map<string, string[]>();
    for (const { metadata } of this.#services.namespaces.values()) {
      const namespace = metadata.name;
      const patterns = grantedPatterns(device.resource, { namespace, labels: metadata.labels ?? {}, write });
      if (patterns.length > 0) grants.set(namespace, patterns);
    }
    return grants;
  }
}
