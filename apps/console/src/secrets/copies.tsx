import type { SecretCopy, SecretDetails } from '@hsm/api/rest/secret-schemas';
import { useApi } from '../session/use-api.ts';
import { DialogButton, FormDialog } from '../widgets/dialog.tsx';
import { Badge, type Tone } from '../widgets/notice.tsx';

const STATES: Record<SecretCopy['state'], [Tone, string]> = {
  current: ['good', 'Current'],
  behind: ['warn', 'Behind'],
  missing: ['warn', 'Missing'],
  conflicting: ['bad', 'Changed apart'],
  unknown: ['plain', 'Unknown'],
};

export function Copies({ secret }: { secret: SecretDetails }) {
  const { client, caller } = useApi();
  const mayChoose = (secret.conflict || !!secret.problem) && caller.rights.includes('manageTokens');
  return (
    <section class="card" aria-label="Tokens">
      <h2 class="minor">Tokens</h2>
      <ul class="rows">
        {secret.copies.map(({ token, node, online, state, version }) => (
          <li key={token} class="row unbroken">
            <span class="row baseline grow">
              <span class="name">{token}</span>
              <span class="hint">{online ? node : `${node}, absent`}</span>
            </span>
            <Badge tone={STATES[state][0]}>{STATES[state][1]}</Badge>
            {mayChoose && online && version && (
              <DialogButton label="Keep" about={`the copy on ${token}`} class="quiet">
                {(close) => (
                  <FormDialog
                    title={`Keep the copy on ${token}?`}
                    confirm="Keep this copy"
                    danger
                    onClose={close}
                    onConfirm={async () => {
                      await client(secret.device).keepCopy(secret.path, token);
                      return `Kept the copy on ${token}`;
                    }}
                  >
                    <p>
                      Version {version} becomes the newest. It replaces what the other tokens hold, and
                      Secrets follow it.
                    </p>
                    <p class="hint">
                      To see it first:{' '}
                      <code>
                        kubectl hsm get {secret.path} --from-token {token} -o yaml
                      </code>
                    </p>
                  </FormDialog>
                )}
              </DialogButton>
            )}
          </li>
        ))}
      </ul>
    </section>
  );
}
