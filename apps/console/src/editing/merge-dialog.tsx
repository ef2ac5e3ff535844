import { hasCode } from '@hsm/api/rest/api-error';
import type { MergeRequest, SecretDetails } from '@hsm/api/rest/secret-schemas';
import type { ComponentChildren } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { useApi } from '../session/use-api.ts';
import { FormDialog } from '../widgets/dialog.tsx';
import { savedMessage } from './saved-message.ts';

interface Props {
  secret: SecretDetails;
  title: string;
  confirm?: string;
  danger?: boolean;
  /** Gets the keys of the version that the request will be applied to. */
  request: (keys: readonly string[]) => MergeRequest | Promise<MergeRequest>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Writes only over the version that the user saw, or a later one that they agree to after a conflict. */
export function MergeDialog({ secret, request, confirm = 'Save', ...dialog }: Props) {
  const api = useApi().client(secret.device);
  // Unset once the secret has been deleted.
  const [base, setBase] = useState<SecretDetails | undefined>(secret);
  const [conflict, setConflict] = useState<{ overruled: boolean }>();
  const mayHaveSaved = useRef(false);

  async function save() {
    const change = await request(base?.keys ?? []);
    const condition = base?.version === undefined ? { ifAbsent: true } : { ifVersion: base.version };
    try {
      return savedMessage('Saved', await api.mergeSecret(secret.path, { ...change, ...condition }));
    } catch (error) {
      if (hasCode(error, 'version_conflict')) throw await noteConflict();
      mayHaveSaved.current = true;
      throw error;
    }
  }

  async function noteConflict(): Promise<Error> {
    const latest = await api.describeSecret(secret.path).catch((error: unknown) => {
      if (!hasCode(error, 'secret_not_found')) throw error;
      return undefined;
    });
    setBase(latest);
    setConflict({ overruled: false });
    const what =
      latest && mayHaveSaved.current
        ? 'this secret has changed, perhaps by your last try. This one saved nothing'
        : `someone ${latest ? 'changed' : 'deleted'} this secret while you were editing. Nothing was saved`;
    mayHaveSaved.current = false;
    return new Error(`Conflict: ${what}, and your input is kept.`);
  }

  return (
    <FormDialog
      {...dialog}
      confirm={conflict ? `${confirm} anyway` : confirm}
      disabled={conflict?.overruled === false}
      onConfirm={save}
      footer={
        conflict && (
          <label class="row">
            <input
              type="checkbox"
              checked={conflict.overruled}
              onChange={(event) => setConflict({ overruled: event.currentTarget.checked })}
            />
            Apply my change on top of theirs
          </label>
        )
      }
    />
  );
}
