import { render } from 'preact';
import { App } from './app.tsx';
import { Session } from './session/session.ts';

const session = new Session();

function signInFromAddress() {
  const code = new URLSearchParams(location.hash.slice(1)).get('code');
  if (code === null) return;
  history.replaceState(null, '', '#/');
  void session.signInWithCode(code);
}

signInFromAddress();
addEventListener('hashchange', signInFromAddress);
render(<App session={session} />, document.body);
