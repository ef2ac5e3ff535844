import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { useState } from 'preact/hooks';
import { KeysDialog } from '../editing/edit-dialogs.tsx';
import { KeyRow } from './key-row.tsx';

export function Keys({ secret }: { secret: SecretDetails }) {
  // Held here rather than in a row, so that typed input outlives a key that someone else removes.
  const [editing, setEditing] = useState<{ only?: string }>();
  return (
    <section class="card" aria-label="Keys">
      <div class="row">
        <h2 class="minor grow">Keys</h2>
        {secret.problem ? (
          <span class="hint">Unknown until the secret can be read</span>
        ) : (
          <>
            {!secret.rights.includes('read') && <span class="hint">Your role shows names, not values</span>}
            {secret.rights.includes('update') && <button onClick={() => setEditing({})}>Add keys</button>}
          </>
        )}
      </div>
      <ul class="rows">
        {secret.keys.map((name) => (
          <KeyRow key={name} secret={secret} name={name} onEdit={() => setEditing({ only: name })} />
        ))}
      </ul>
      {editing && <KeysDialog secret={secret} {...editing} onClose={() => setEditing(undefined)} />}
    </section>
  );
}
