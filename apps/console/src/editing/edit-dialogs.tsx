import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { useState } from 'preact/hooks';
import { DraftEditor, ValueInput } from './draft-editor.tsx';
import { type Draft, draftValues, newRow, preview, storedKey } from './draft.ts';
import { MergeDialog } from './merge-dialog.tsx';

interface Props {
  secret: SecretDetails;
  onClose: () => void;
}

/** Adds keys, or with `only` gives one key a new value. */
export function KeysDialog({ only, ...props }: Props & { only?: string }) {
  const [draft, setDraft] = useState<Draft>(() => ({ rows: [newRow(only)] }));
  const [first] = draft.rows;
  const existing = only === undefined ? props.secret.keys : [only];
  const entries = [
    ...draft.rows.map(({ key, value }) => [key, value] as const),
    ...preview(draft.env).values,
  ];
  // A box starts blank, so a hasty click would otherwise wipe the value.
  const wipes = entries.some(([key, value]) => value === '' && existing.includes(storedKey(key, existing)));
  return (
    <MergeDialog
      {...props}
      title={only === undefined ? `Add keys to ${props.secret.path}` : `New value for ${only}`}
      confirm={wipes ? 'Save an empty value' : 'Save'}
      request={async () => ({ binaryData: await draftValues(draft, existing) })}
    >
      {only !== undefined && first ? (
        <ValueInput row={first} onChange={(row) => setDraft({ rows: [row] })} />
      ) : (
        <DraftEditor draft={draft} onChange={setDraft} existing={existing} />
      )}
    </MergeDialog>
  );
}

export function RemoveKeyDialog({ name, ...props }: Props & { name: string }) {
  function request(keys: readonly string[]) {
    // Without its last key a secret is deleted, and cannot be rolled back.
    if (keys.length === 1 && keys[0] === name) {
      throw new Error(`${name} is now the only key. To remove it, delete the secret.`);
    }
    return { removeKeys: [name] };
  }
  return (
    <MergeDialog {...props} title={`Remove ${name}?`} confirm="Remove" danger request={request}>
      <p>It also leaves every Secret that is made from {props.secret.path}.</p>
    </MergeDialog>
  );
}

export function DescriptionDialog(props: Props) {
  const [description, setDescription] = useState(props.secret.metadata.description ?? '');
  return (
    <MergeDialog
      {...props}
      title={`Describe ${props.secret.path}`}
      request={() => ({ metadata: { description } })}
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
    </MergeDialog>
  );
}
