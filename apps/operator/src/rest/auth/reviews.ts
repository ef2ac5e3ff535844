import { createHash } from 'node:crypto';
import { ApiError } from '@hsm/api/rest/api-error';
import { TOKEN_AUDIENCE } from '@hsm/api/rest/rights';
import type { KubeClient } from '@hsm/runtime/kube/client';
import type { V1SubjectAccessReview, V1TokenReview, V1UserInfo } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';

/** How long a revoked token or role may go on working, and a new role may take to work. */
const REVIEW_TTL_MS = 10_000;
const TIMEOUT_MS = 10_000;

export interface User extends V1UserInfo {
  readonly username: string;
  /** Equal for two users exactly when every authoriser would treat them alike. */
  readonly id: string;
}

/** A verb on a resource of `hsm.j5t.io`. Without a namespace, in all of them. */
export interface Question {
  readonly resource: string;
  readonly verb: string;
  readonly namespace?: string | undefined;
}

const hash = (text: string) => createHash('sha256').update(text).digest('base64');

/** Asks the API server who a caller is and what they may do. It remembers answers, and never a failure. */
export class Reviews {
  readonly #kube: Pick<KubeClient, 'request'>;
  readonly #users: LRUCache<string, Promise<User | undefined>>;
  readonly #decisions: LRUCache<string, Promise<boolean>>;

  constructor(kube: Pick<KubeClient, 'request'>) {
    this.#kube = kube;
    this.#users = new LRUCache({ max: 1000, ttl: REVIEW_TTL_MS });
    this.#decisions = new LRUCache({ max: 20_000, ttl: REVIEW_TTL_MS });
  }

  /** Accepts a token for our own audience or for the API server's. */
  identify(token: string): Promise<User | undefined> {
    return remember(
      this.#users,
      hash(token),
      async () => (await this.#reviewToken(token, TOKEN_AUDIENCE)) ?? this.#reviewToken(token),
    );
  }

  allows(user: User, question: Question): Promise<boolean> {
    const { resource, verb, namespace = '' } = question;
    return remember(this.#decisions, `${user.id} ${verb} ${resource} ${namespace}`, async () => {
      const { username, uid, groups, extra } = user;
      const resourceAttributes = { group: 'hsm.j5t.io', ...question };
      const { status } = await this.#post<V1SubjectAccessReview>(
        'authorization.k8s.io/v1/subjectaccessreviews',
        {
          spec: { user: username, uid, groups, extra, resourceAttributes },
        },
      );
      return status?.allowed === true;
    });
  }

  async #reviewToken(token: string, audience?: string): Promise<User | undefined> {
    const { status } = await this.#post<V1TokenReview>('authentication.k8s.io/v1/tokenreviews', {
      spec: { token, audiences: audience === undefined ? undefined : [audience] },
    });
    const { username, uid, groups, extra } = status?.user ?? {};
    if (!status?.authenticated || !username) return undefined;
    return { username, uid, groups, extra, id: hash(JSON.stringify(status.user)) };
  }

  async #post<Review extends object>(resource: string, body: Review): Promise<Review> {
    try {
      return await this.#kube.request('POST', `/apis/${resource}`, { body, timeoutMs: TIMEOUT_MS });
    } catch (cause) {
      const message = 'The Kubernetes API server could not say who you are or what you may do. Try again.';
      throw new ApiError('auth_unavailable', message, { cause });
    }
  }
}

/** Keeps the promise, so that requests that arrive together share one review. */
function remember<Answer>(cache: LRUCache<string, Promise<Answer>>, key: string, ask: () => Promise<Answer>) {
  let answer = cache.get(key);
  if (!answer) {
    answer = ask();
    cache.set(key, answer);
    answer.catch(() => cache.delete(key));
  }
  return answer;
}
