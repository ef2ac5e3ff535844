import { useState } from 'preact/hooks';
import { Failure, Notice } from '../widgets/notice.tsx';
import { useAction } from '../widgets/use-action.ts';
import type { Session } from './session.ts';

export function SignIn({ session, notice }: { session: Session; notice?: string }) {
  const [token, setToken] = useState('');
  const action = useAction();
  return (
    <form class="stack" onSubmit={action.submit(() => session.signInWithToken(token.trim()))}>
      {notice && !action.error && <Notice tone="warn">{notice}</Notice>}
      <p>
        Run <code>kubectl hsm ui</code> to open the console signed in, or paste a Kubernetes token.
      </p>
      <label>
        Token
        <input
          type="password"
          required
          autocomplete="off"
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
      </label>
      <p class="hint">
        Make one with <code>kubectl create token ACCOUNT --audience hsm.j5t.io</code>. It is kept in this
        tab's memory only.
      </p>
      <Failure error={action.error} />
      <button class="primary" disabled={action.busy}>
        Sign in
      </button>
    </form>
  );
}
