import { type Client, createClient, type Fetch } from '@hsm/api/rest/client';
import type { Caller } from '@hsm/api/rest/device-schemas';

const READ_TIMEOUT_MS = 20_000;
const WRITE_TIMEOUT_MS = 300_000;

type SessionState =
  | { readonly kind: 'signed-out'; readonly notice?: string }
  | { readonly kind: 'signing-in' }
  | { readonly kind: 'active' | 'expired'; readonly caller: Caller };

/** The signed-in user. The token lives in this object and nowhere else, so a reload forgets it. */
export class Session {
  state: SessionState = { kind: 'signed-out' };
  onChange: (state: SessionState) => void = () => {};
  #token = '';

  client(device?: string): Client {
    return createClient({ baseUrl: '', token: () => this.#token, device, fetch: this.#send });
  }

  async signInWithToken(token: string): Promise<void> {
    if (!/^[!-~]+$/.test(token)) throw new Error('That is not a token. Paste it alone, on one line.');
    const caller = await createClient({ baseUrl: '', token: () => token }).whoami();
    this.#token = token;
    this.#set({ kind: 'active', caller });
  }

  /** `kubectl hsm ui` puts a code in the link, and its local proxy trades that once for a token. */
  async signInWithCode(code: string): Promise<void> {
    if (this.state.kind === 'signed-out') this.#set({ kind: 'signing-in' });
    try {
      const response = await fetch('session', { method: 'POST', body: JSON.stringify({ code }) });
      if (!response.ok)
        throw new Error('This link has been used. kubectl hsm ui prints a new one each time.');
      await this.signInWithToken(((await response.json()) as { token: string }).token);
    } catch (error) {
      if (this.state.kind === 'signing-in') this.signOut((error as Error).message);
    }
  }

  signOut(notice?: string): void {
    this.#token = '';
    this.#set({ kind: 'signed-out', notice });
  }

  #set(state: SessionState): void {
    this.state = state;
    this.onChange(state);
  }

  readonly #send: Fetch = async (url, request) => {
    const used = this.#token;
    const signal = AbortSignal.timeout(request.method === 'GET' ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS);
    const response = await fetch(url, { ...request, signal });
    if (response.status === 401 && used === this.#token && this.state.kind === 'active') {
      this.#set({ ...this.state, kind: 'expired' });
    }
    return response;
  };
}
