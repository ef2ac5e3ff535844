import type { RequestOptions } from 'node:https';
import { GROUP } from '@hsm/api/resources/kind';
import { RIGHTS, TOKEN_AUDIENCE } from '@hsm/api/rest/rights';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf, type ObjectRef, pathOf } from '@hsm/runtime/kube/kind';
import { serviceAccounts } from '@hsm/runtime/kube/kinds';
import { Failure } from '@hsm/terminal/failure';
import type { Operator } from './find-operator.ts';

/** The shortest that Kubernetes allows. */
const TOKEN_SECONDS = 600;
const RENEW_AFTER_MS = (TOKEN_SECONDS / 2) * 1000;
const USE_OWN_ACCOUNT =
  'Use a ServiceAccount that has your role and for which you may create tokens:\n' +
  '  kubectl hsm auth config --service-account NAMESPACE/NAME';

/** The bearer token for the operator: the kubeconfig's own if it has one, or else a short minted one. */
export class Credentials {
  readonly #kube: KubeClient;
  readonly #shipped: ObjectRef;
  /** Set when tokens are minted. */
  #account: ObjectRef | undefined;
  #minted: { token: Promise<string>; at: number } | undefined;

  constructor(kube: KubeClient, operator: Operator, chosen: ObjectRef | undefined) {
    this.#kube = kube;
    this.#shipped = { namespace: operator.namespace, name: `${operator.fullname}-kubectl-hsm` };
    // The kubeconfig's token would carry the rights of the impersonator.
    this.#account = chosen ?? (kube.config.getCurrentUser()?.impersonateUser ? this.#shipped : undefined);
  }

  /** Where the latest token came from. */
  get source(): string {
    return this.#account
      ? `a short token for ServiceAccount ${keyOf(this.#account)}`
      : "the kubeconfig's token";
  }

  async token(): Promise<string> {
    const own = this.#account ? undefined : await this.#ownToken();
    if (own) return own;
    this.#account ??= this.#shipped;
    if (!this.#minted || Date.now() - this.#minted.at > RENEW_AFTER_MS) {
      this.#minted = { token: this.#mint(this.#account), at: Date.now() };
    }
    return this.#minted.token.catch((error: unknown) => {
      this.#minted = undefined;
      throw error;
    });
  }

  /** For a token that only a proxy in front of the API server knows, such as Rancher's. */
  stopUsingOwnToken(): void {
    this.#account ??= this.#shipped;
  }

  async #ownToken(): Promise<string | undefined> {
    const options: RequestOptions = {};
    await this.#kube.config.applyToHTTPSOptions(options);
    const { Authorization = '' } = (options.headers ?? {}) as Record<string, string | undefined>;
    return /^Bearer (\S+)/.exec(Authorization)?.[1];
  }

  async #mint(account: ObjectRef): Promise<string> {
    // Kubernetes' own `edit` role can mint any token in a namespace, so that right proves too little.
    if (account === this.#shipped && !(await this.#holdsEveryRight())) {
      throw new Failure(
        'denied',
        'Your kubeconfig has no token that the operator can check, and only an administrator of all HSM ' +
          `secrets may act as ${keyOf(account)}.\n${USE_OWN_ACCOUNT}`,
      );
    }
    try {
      const { status } = await this.#kube.request<{ status: { token: string } }>(
        'POST',
        pathOf(serviceAccounts, account, 'token'),
        { body: { spec: { audiences: [TOKEN_AUDIENCE], expirationSeconds: TOKEN_SECONDS } } },
      );
      return status.token;
    } catch (error) {
      if (!isKubeError(error, 403, 404)) throw error;
      const problem = error.code === 404 ? 'There is no' : 'You may not create a token for';
      throw new Failure('denied', `${problem} ServiceAccount ${keyOf(account)}.\n${USE_OWN_ACCOUNT}`);
    }
  }

  async #holdsEveryRight(): Promise<boolean> {
    if (await this.#may({ resource: '*', verb: '*' })) return true;
    return (await Promise.all(Object.values(RIGHTS).map((right) => this.#may(right)))).every(Boolean);
  }

  async #may(right: { resource: string; verb: string }): Promise<boolean> {
    const { status } = await this.#kube.request<{ status: { allowed: boolean } }>(
      'POST',
      '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      { body: { spec: { resourceAttributes: { group: GROUP, ...right } } } },
    );
    return status.allowed;
  }
}
