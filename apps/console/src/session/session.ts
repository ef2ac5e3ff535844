import { ApiUnreachable } from '@hsm/api/rest/api-error';
import { type Client, createClient, type Fetch } from '@hsm/api/rest/client';
import type { Caller } from '@hsm/api/rest/device-schemas';

const READ_TIMEOUT_MS = 20_000;
const WRITE_TIMEOUT_MS = 300_000;

export type SessionState =
  | { readonly kind: 'signed-out'; readonly notice?: string }
  | { readonly kind: 'signing-in' }
  | { readonly kind: 'active' | 'expired'; readonly caller: Caller };

/** The signed-in user. Credentials live in this object and nowhere else, so a reload forgets them. */
export class Session {
  state: SessionState = { kind: 'signed-out' };
  onChange: (state: SessionState) => void = () => {};
  #token = '';
  /** From `kubectl hsm ui`, which trades it once for a token and the next code. */
  #code: string | undefined;
  #renewal: Promise<boolean> | undefined;

  client(device?: string): Client {
    return createClient({ baseUrl: '', token: () => this.#token, device, fetch: this.#send });
  }

  async signInWithToken(token: string): Promise<void> {
    if (!/^[\x21-\x7e]+$/.test(token)) throw new Error('That is not a token. Paste it alone, on one line.');
    const caller = await createClient({ baseUrl: '', token: () => token }).whoami();
    this.#token = token;
    this.#set({ kind: 'active', caller });
  }

  async signInWithCode(code: string): Promise<void> {
    this.#code = code;
    this.#set({ kind: 'signing-in' });
    try {
      if (!(await this.#renew())) throw new Error('This link has been used. Run kubectl hsm ui again.');
      await this.signInWithToken(this.#token);
    } catch (error) {
      this.signOut((error as Error).message);
    }
  }

  signOut(notice?: string): void {
    this.#token = '';
    this.#code = undefined;
    this.#set({ kind: 'signed-out', notice });
  }

  #set(state: SessionState): void {
    this.state = state;
    this.onChange(state);
  }

  readonly #send: Fetch = async (url, request) => {
    const attempt = () =>
      fetch(url, {
        ...request,
        headers: { ...request.headers, authorization: `Bearer ${this.#token}` },
        signal: AbortSignal.timeout(request.method === 'GET' ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS),
      });
    const used = this.#token;
    let response = await attempt();
    if (response.status === 401 && (used !== this.#token || (await this.#renew()))) {
      response = await attempt();
    }
    if (response.status === 401 && this.state.kind === 'active') {
      this.#code = undefined;
      this.#set({ ...this.state, kind: 'expired' });
    }
    return response;
  };

  /** Requests that fail together share one renewal, since a code works once. */
  #renew(): Promise<boolean> {
    this.#renewal ??= this.#tradeCode().finally(() => (this.#renewal = undefined));
    return this.#renewal;
  }

  async #tradeCode(): Promise<boolean> {
    if (this.#code === undefined) return false;
    const response = await fetch('session', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ code: this.#code }),
    }).catch((cause: unknown) => {
      throw new ApiUnreachable('kubectl hsm ui is no longer running.', { cause });
    });
    if (!response.ok) return false;
    const { token, code } = (await response.json()) as { token: string; code: string };
    if (this.state.kind === 'signed-out') return false;
    this.#token = token;
    this.#code = code;
    return true;
  }
}
