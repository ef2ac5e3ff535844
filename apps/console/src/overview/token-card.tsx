import type { TokenOverview } from '@hsm/api/rest/device-schemas';
import { fullness, NEARLY_FULL } from '@hsm/api/room';
import { useApi } from '../session/use-api.ts';
import { DialogButton, FormDialog } from '../widgets/dialog.tsx';
import { Badge, Notice, type Tone } from '../widgets/notice.tsx';
import { count, size } from '../wording.ts';

const STATES: Record<TokenOverview['state'], [Tone, string]> = {
  Ready: ['good', 'Ready'],
  NeedsLogin: ['warn', 'Not logged in'],
  PinRejected: ['bad', 'PIN rejected'],
  Locked: ['bad', 'Locked'],
  Blank: ['warn', 'Blank'],
  Faulty: ['bad', 'Not answering'],
  Absent: ['bad', 'Absent'],
};

const PIN_TRIES: Record<TokenOverview['pinTries'], string> = {
  Full: 'All left',
  Low: 'Some spent',
  Final: 'One left',
  None: 'None left',
  Unknown: 'Unknown',
};

function standing({ trust, state }: TokenOverview): [Tone, string] {
  if (trust === 'waiting') return ['warn', 'Waiting for approval'];
  return trust === 'forgotten' ? ['plain', 'Forgotten'] : STATES[state];
}

export function TokenCard({ device, token }: { device: string; token: TokenOverview }) {
  const { caller, client } = useApi();
  const [tone, state] = standing(token);
  const notes = [token.message, token.readOnlyReason, ...token.warnings].filter(Boolean);
  return (
    <article class="card stack" aria-label={`Token ${token.serial}`}>
      <div>
        <div class="row">
          <h3 class="name grow">{token.serial}</h3>
          <Badge tone={tone}>{state}</Badge>
        </div>
        <p class="hint">{[token.label, token.model].filter(Boolean).join(' · ') || 'Not connected'}</p>
      </div>
      <dl class="facts">
        <dt>Node</dt>
        <dd>{token.node}</dd>
        <dt>Role</dt>
        <dd>{token.role ?? 'None'}</dd>
        <dt>PIN tries</dt>
        <dd>{PIN_TRIES[token.pinTries]}</dd>
        <dt>Secrets</dt>
        <dd>{token.secrets?.toLocaleString('en') ?? 'Unknown'}</dd>
      </dl>
      <Room token={token} />
      {notes.map((note) => (
        <p key={note} class="message">
          {note}
        </p>
      ))}
      {token.damage.length > 0 && (
        <Notice tone="bad">
          {count(token.damage.length, 'object')} cannot be read. Run <code>kubectl hsm doctor</code>.
        </Notice>
      )}
      {token.trust !== 'approved' && token.state !== 'Absent' && caller.rights.includes('manageTokens') && (
        <DialogButton label="Approve" about={token.serial} class="primary">
          {(close) => (
            <FormDialog
              title={`Approve ${token.serial}?`}
              confirm="Approve"
              onClose={close}
              onConfirm={async () => {
                await client(device).actOnToken(token.serial, 'approve');
                return `Approved ${token.serial}`;
              }}
            >
              <p>
                The token on <strong>{token.node}</strong> will be given the PIN and, with mirroring, a copy
                of every secret. Approve it only if you know who plugged it in.
              </p>
            </FormDialog>
          )}
        </DialogButton>
      )}
    </article>
  );
}

function Room({ token }: { token: TokenOverview }) {
  if (!token.room) return null;
  const used = fullness(token);
  return (
    <div>
      {used !== undefined && (
        <div
          class={used >= NEARLY_FULL ? 'bar warn' : 'bar'}
          role="meter"
          aria-label="Room used"
          aria-valuenow={Math.ceil(used * 100)}
        >
          <div style={{ width: `${used * 100}%` }} />
        </div>
      )}
      <div class="row hint">
        <span class="grow">{size(token.room.usedBytes)} used</span>
        {used === undefined ? 'No known limit' : `${100 - Math.ceil(used * 100)}% of room left`}
      </div>
    </div>
  );
}
