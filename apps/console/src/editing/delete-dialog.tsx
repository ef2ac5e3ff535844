import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { useState } from 'preact/hooks';
import { SECRETS_LINK } from '../route.ts';
import { UsedBy } from '../secrets/used-by.tsx';
import { useApi } from '../session/use-api.ts';
import { FormDialog } from '../widgets/dialog.tsx';
import { VERBATIM } from '../widgets/verbatim.ts';
import { savedMessage } from './saved-message.ts';

export function DeleteDialog({ secret, onClose }: { secret: SecretDetails; onClose: () => void }) {
  const { client } = useApi();
  const [typed, setTyped] = useState('');
  const [ifVersion] = useState(secret.version);

  async function remove() {
    const deleted = await client(secret.device).deleteSecret(secret.path, { ifVersion });
    location.hash = SECRETS_LINK;
    return savedMessage('Deleted', deleted);
  }

  return (
    <FormDialog
      title={`Delete ${secret.path}?`}
      confirm="Delete"
      danger
      disabled={typed !== secret.path}
      onClose={onClose}
      onConfirm={remove}
    >
      <p>It is deleted from every token, which may hold the only copy.</p>
      <div class="draft-row">
        <h3>What depends on it</h3>
        <UsedBy secret={secret} />
      </div>
      <label>
        Type the path to confirm
        <input
          {...VERBATIM}
          class="name"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </label>
    </FormDialog>
  );
}
