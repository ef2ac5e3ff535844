import type { SecretDetails, SecretHistory } from '@hsm/api/rest/secret-schemas';
import { useState } from 'preact/hooks';
import { savedMessage } from '../editing/saved-message.ts';
import { useApi } from '../session/use-api.ts';
import { useLive } from '../session/use-live.ts';
import { DialogButton, FormDialog } from '../widgets/dialog.tsx';
import { Loaded } from '../widgets/loaded.tsx';
import { Badge } from '../widgets/notice.tsx';
import { Time } from '../widgets/time.tsx';

type Props = { secret: SecretDetails };

/** Closed at first, since the previous version has to be read from a token. */
export function History(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <details class="card" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>History</summary>
      {open && <Versions {...props} />}
    </details>
  );
}

function Versions({ secret: { path, device, rights, version } }: Props) {
  const { client } = useApi();
  const live = useLive(() => client(device).history(path), version);
  return (
    <Loaded live={live}>
      {(history) => (
        <ul class="rows">
          {history.versions.map(({ version: id, time, deleted, keys }, index) => (
            <li key={index} class="row">
              <Badge tone={index === 0 ? 'good' : 'plain'}>{index === 0 ? 'Current' : 'Previous'}</Badge>
              <span title={id}>{time ? <Time at={time} /> : `Version ${id}`}</span>
              <span class="hint grow">{deleted ? 'Deleted' : keys.join(', ')}</span>
              {index > 0 && rights.includes('read') && rights.includes('update') && (
                <DialogButton label="Roll back">
                  {(close) => <RollbackDialog history={history} onClose={close} />}
                </DialogButton>
              )}
            </li>
          ))}
          {history.versions.length === 1 && <li class="hint">No earlier version is kept.</li>}
        </ul>
      )}
    </Loaded>
  );
}

function RollbackDialog({ history, onClose }: { history: SecretHistory; onClose: () => void }) {
  const { client } = useApi();
  // What the user saw on opening is what they agree to, whatever arrives later.
  const [{ path, device, versions }] = useState(history);
  const [current, previous] = versions;
  async function rollBack() {
    return savedMessage('Rolled back', await client(device).rollback(path, { ifVersion: current?.version }));
  }
  return (
    <FormDialog title={`Roll back ${path}?`} confirm="Roll back" onClose={onClose} onConfirm={rollBack}>
      <p>
        The previous values of <strong>{previous?.keys.join(', ')}</strong> become a new version, and Secrets
        follow it. Rolling back again undoes this.
      </p>
    </FormDialog>
  );
}
