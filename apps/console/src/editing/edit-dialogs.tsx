import { hasCode } from '@hsm/api/rest/api-error';
import type { MergeRequest, SecretDetails } from '@hsm/api/rest/secret-schemas';
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { useApi } from '../session/use-api.ts';
import { FormDialog } from '../widgets/dialog.tsx';
import { DraftEditor, ValueInput } from './draft-editor.tsx';
import { type Draft, draftValues, newRow } from './draft.ts';
import { savedMessage } from './saved-message.ts';

interface Props {
  secret: SecretDetails;
  onClose: () => void;
}

interface EditProps extends Props {
  title: string;
  confirm?: string;
  danger?: boolean;
  edit: () => MergeRequest | Promise<MergeRequest>;
  children: ComponentChildren;
}

/** Writes only over the version that the user saw. After a conflict, saving again is their explicit choice. */
function EditDialog({ secret, edit, confirm = 'Save', ...dialog }: EditProps) {
  const api = useApi().client(secret.device);
  const [base, setBase] = useState({ version: secret.version, conflicted: false });

  async function save() {
    const condition = base.version === undefined ? { ifAbsent: true } : { ifVersion: base.version };
    try {
      return savedMessage('Saved', await api.mergeSecret(secret.path, { ...(await edit()), ...condition }));
    } catch (error) {
      if (!hasCode(error, 'version_conflict')) throw error;
      const latest = await api.describeSecret(secret.path).catch((lookup: unknown) => {
        if (!hasCode(lookup, 'secret_not_found')) throw lookup;
      });
      setBase({ version: latest?.version, conflicted: true });
      throw new Error(
        `Conflict: someone ${latest ? 'changed' : 'deleted'} this secret while you were editing. ` +
          'Nothing was saved, and your input is kept.',
        { cause: error },
      );
    }
  }

  return (
    <FormDialog {...dialog} confirm={base.conflicted ? `${confirm} anyway` : confirm} onConfirm={save} />
  );
}

/** Adds keys, or with `only` gives one key a new value. */
export function KeysDialog({ only, ...props }: Props & { only?: string }) {
  const [draft, setDraft] = useState<Draft>(() => ({ rows: [newRow(only)] }));
  const [first] = draft.rows;
  return (
    <EditDialog
      {...props}
      title={only === undefined ? `Add keys to ${props.secret.path}` : `New value for ${only}`}
      // The box starts blank, so a hasty click would otherwise wipe the value.
      confirm={only !== undefined && first?.value === '' ? 'Save an empty value' : 'Save'}
      edit={async () => ({ binaryData: await draftValues(draft, props.secret.keys) })}
    >
      {only !== undefined && first ? (
        <ValueInput row={first} onChange={(row) => setDraft({ rows: [row] })} />
      ) : (
        <DraftEditor draft={draft} onChange={setDraft} existing={props.secret.keys} />
      )}
    </EditDialog>
  );
}

export function RemoveKeyDialog({ name, ...props }: Props & { name: string }) {
  return (
    <EditDialog
      {...props}
      title={`Remove ${name}?`}
      confirm="Remove"
      danger
      edit={() => ({ removeKeys: [name] })}
    >
      <p>It also leaves every Secret that is made from {props.secret.path}.</p>
    </EditDialog>
  );
}

export function DescriptionDialog(props: Props) {
  const [description, setDescription] = useState(props.secret.metadata.description ?? '');
  return (
    <EditDialog
      {...props}
      title={`Describe ${props.secret.path}`}
      edit={() => ({ metadata: { description } })}
    >
      <label>
        Description
        <textarea
          class="prose"
          value={description}
          onInput={(event) => setDescription(event.currentTarget.value)}
        />
      </label>
      <p class="hint">Anyone who may list this secret sees it.</p>
    </EditDialog>
  );
}
