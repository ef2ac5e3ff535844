import { useState } from 'preact/hooks';
import { secretLink } from '../route.ts';
import { useApi } from '../session/use-api.ts';
import { FormDialog } from '../widgets/dialog.tsx';
import { VERBATIM } from '../widgets/verbatim.ts';
import { DraftEditor } from './draft-editor.tsx';
import { type Draft, draftValues, newRow } from './draft.ts';
import { savedMessage } from './saved-message.ts';

export function CreateDialog({ onClose }: { onClose: () => void }) {
  const { client, caller } = useApi();
  const [path, setPath] = useState('');
  const [device, setDevice] = useState(caller.writable[0]?.device);
  const allowed = caller.writable.find((each) => each.device === device)?.paths ?? ['*'];
  const [description, setDescription] = useState('');
  const [draft, setDraft] = useState<Draft>(() => ({ rows: [newRow()] }));

  async function create() {
    const written = await client(device).replaceSecret(path.trim(), {
      binaryData: await draftValues(draft),
      metadata: { description },
      ifAbsent: true,
    });
    location.hash = secretLink(written);
    return savedMessage('Created', written);
  }

  return (
    <FormDialog title="New secret" confirm="Create" onClose={onClose} onConfirm={create}>
      <label>
        Path
        <input
          {...VERBATIM}
          class="name"
          required
          placeholder="orders/database"
          value={path}
          onInput={(event) => setPath(event.currentTarget.value)}
        />
      </label>
      {!allowed.includes('*') && <p class="hint">You may create {allowed.join(', ')}</p>}
      {caller.writable.length > 1 && (
        <label>
          Device
          <select value={device} onChange={(event) => setDevice(event.currentTarget.value)}>
            {caller.writable.map(({ device: name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
      )}
      <label>
        Description (optional)
        <input value={description} onInput={(event) => setDescription(event.currentTarget.value)} />
      </label>
      <DraftEditor draft={draft} onChange={setDraft} />
    </FormDialog>
  );
}
