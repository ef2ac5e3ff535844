import type { Caller } from '@hsm/api/rest/device-schemas';
import { useEffect, useState } from 'preact/hooks';
import { OverviewPage } from './overview/overview-page.tsx';
import { OVERVIEW_LINK, SECRETS_LINK, useRoute } from './route.ts';
import { SecretsPage } from './secrets/secrets-page.tsx';
import type { Session } from './session/session.ts';
import { SignIn } from './session/sign-in.tsx';
import { type Api, ApiContext } from './session/use-api.ts';
import { Dialog } from './widgets/dialog.tsx';
import { Empty, Loading } from './widgets/loaded.tsx';

const TOAST_MS = 6000;

export function App({ session }: { session: Session }) {
  const [, setState] = useState(session.state);
  session.onChange = setState;
  const { state } = session;

  if (state.kind === 'signed-out' || state.kind === 'signing-in') {
    return (
      <main class="gate card stack">
        <h1 class="brand">
          <img src="icon.svg" alt="" /> HSM Secrets
        </h1>
        {state.kind === 'signing-in' ? <Loading /> : <SignIn session={session} notice={state.notice} />}
      </main>
    );
  }
  // The same user comes back to their unsaved input. Another starts afresh.
  const { caller } = state;
  return <Console key={caller.user} session={session} caller={caller} expired={state.kind === 'expired'} />;
}

function Console({ session, caller, expired }: { session: Session; caller: Caller; expired: boolean }) {
  const route = useRoute();
  const [revision, setRevision] = useState(0);
  const [toast, setToast] = useState<{ message: string }>();
  useEffect(() => {
    const timer = setTimeout(() => setToast(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [toast]);

  const api: Api = {
    caller,
    client: (device) => session.client(device),
    paused: expired,
    revision,
    announce: (message) => setToast({ message }),
    changed(message) {
      setToast({ message });
      setRevision((last) => last + 1);
    },
  };

  return (
    <ApiContext.Provider value={api}>
      <header class="top">
        <span class="brand">
          <img src="icon.svg" alt="" /> <span class="wide-only">HSM Secrets</span>
        </span>
        <nav aria-label="Pages">
          <a href={OVERVIEW_LINK} aria-current={route.page === 'overview' ? 'page' : undefined}>
            Overview
          </a>
          <a href={SECRETS_LINK} aria-current={route.page === 'secrets' ? 'page' : undefined}>
            Secrets
          </a>
        </nav>
        <span class="user wide-only" title={caller.user}>
          {caller.user.replace(/^system:serviceaccount:[^:]+:/, '')}
        </span>
        <button onClick={() => session.signOut()}>Sign out</button>
      </header>
      <main class="page">
        {caller.rights.length === 0 ? (
          <Empty title="You have no role here">
            Ask an administrator to bind the viewer, editor or admin role to <code>{caller.user}</code>, then
            sign in again.
          </Empty>
        ) : route.page === 'overview' ? (
          <OverviewPage />
        ) : (
          <SecretsPage selected={route.secret} />
        )}
      </main>
      <div role="status">{toast && <p class="toast">{toast.message}</p>}</div>
      {expired && (
        <Dialog title="Your session has expired" onClose={() => session.signOut()}>
          <SignIn session={session} notice="Sign in again to carry on. Anything you typed is kept." />
        </Dialog>
      )}
    </ApiContext.Provider>
  );
}
