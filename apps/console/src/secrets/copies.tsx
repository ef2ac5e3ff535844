import type { SecretCopy, SecretDetails } from '@hsm/api/rest/secret-schemas';
import { shellWord } from '@hsm/api/shell-word';
import { savedMessage } from '../editing/saved-message.ts';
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
  const { caller } = useApi();
  const mayChoose = (secret.conflict || !!secret.problem) && caller.rights.includes('manageTokens');
  return (
    <section class="card" aria-label="Tokens">
      <h2 class="minor">Tokens</h2>
      <ul class="rows">
        {secret.copies.map((copy) => {
          const { token, node, online, state, version, deleted } = copy;
          return (
            <li key={token} class="row unbroken">
              <span class="row baseline grow">
                <span class="name">{token}</span>
                <span class="hint">
                  {online ? node : `${node}, absent`}
                  {deleted && ', deleted there'}
                </span>
              </span>
              <Badge tone={STATES[state][0]}>{STATES[state][1]}</Badge>
              {mayChoose && online && version && (
                // The key closes the dialog if the copy changes, since the user agrees to the one that they saw.
                <DialogButton key={version} label="Keep" about={`the copy on ${token}`} class="quiet">
                  {(close) => <KeepDialog secret={secret} copy={copy} onClose={close} />}
                </DialogButton>
              )}
            </li>
          );
        })}
      </ul>
    </section>
  );
}

function KeepDialog({
  secret,
  copy,
  onClose,
}: {
  secret: SecretDetails;
  copy: SecretCopy;
  onClose: () => void;
}) {
  const { client } = useApi();
  const { path, device } = secret;
  const { token, version, deleted } = copy;
  const keep = async () =>
    savedMessage(deleted ? 'Deleted' : 'Kept', await client(device).keepCopy(path, token));
  const look = ['kubectl', 'hsm', 'get', path, '--device', device, '--from-token', token, '-o', 'yaml'];
  return (
    <FormDialog
      title={deleted ? `Delete ${path}?` : `Keep the copy on ${token}?`}
      confirm={deleted ? 'Delete the secret' : 'Keep this copy'}
      danger
      onClose={onClose}
      onConfirm={keep}
    >
      {deleted ? (
        <p>It was deleted on {token}. Keeping that deletes it from every token, and cannot be undone.</p>
      ) : (
        <>
          <p>
            Version {version} becomes the newest. It replaces what the other tokens hold, and Secrets follow
            it.
          </p>
          <p class="hint">
            To see it first: <code>{look.map(shellWord).join(' ')}</code>
          </p>
        </>
      )}
    </FormDialog>
  );
}
