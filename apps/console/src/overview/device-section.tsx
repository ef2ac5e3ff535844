import type { DeviceOverview } from '@hsm/api/rest/device-schemas';
import { secretLink } from '../route.ts';
import { useApi } from '../session/use-api.ts';
import { Badge, Failure, Notice } from '../widgets/notice.tsx';
import { Time } from '../widgets/time.tsx';
import { useAction } from '../widgets/use-action.ts';
import { count } from '../wording.ts';
import { TokenCard } from './token-card.tsx';

const DIFFERENCES_SHOWN = 10;

export function DeviceSection({ device }: { device: DeviceOverview }) {
  const [namespace, name] = device.device.split('/');
  return (
    <section class="stack">
      <div class="row baseline">
        <h2>{name}</h2>
        <span class="hint">HSMDevice in {namespace}</span>
      </div>
      {device.problem && (
        <Notice tone="bad">
          <strong>{device.problem.reason}.</strong> {device.problem.message}
        </Notice>
      )}
      <div class="tokens">
        {device.tokens.map((token) => (
          <TokenCard key={token.serial} device={device.device} token={token} />
        ))}
      </div>
      <Mirroring {...device} />
    </section>
  );
}

function Mirroring({ device, tokens, mirror }: DeviceOverview) {
  const { caller, client, changed } = useApi();
  const action = useAction();
  const approved = tokens.filter((token) => token.trust === 'approved');
  if (approved.length === 0) return null;
  if (approved.length === 1) {
    return (
      <p class="hint">
        This token holds the only copy. Add a second one, or keep a <code>kubectl hsm backup</code>.
      </p>
    );
  }
  const compare = action.submit(async () => changed((await client(device).syncMirrors()).message));
  return (
    <div class="card stack">
      <div class="row">
        <h3>Mirroring</h3>
        {mirror.differing > 0 ? (
          <Badge tone="warn">Tokens differ on {count(mirror.differing, 'secret')}</Badge>
        ) : approved.every((token) => token.available) ? (
          <Badge tone="good">All tokens agree</Badge>
        ) : (
          <Badge tone="warn">Not every token can be compared</Badge>
        )}
        <span class="hint grow">
          {mirror.policy === 'None' ? 'Policy None: nothing is copied' : `Policy ${mirror.policy}`}
          {mirror.lastSyncTime && (
            <>
              , last copied <Time at={mirror.lastSyncTime} />
            </>
          )}
        </span>
        {caller.rights.includes('manageTokens') && (
          <button aria-busy={action.busy} onClick={compare}>
            Sync now
          </button>
        )}
      </div>
      <Failure error={action.error} />
      {mirror.errors.map((error) => (
        <Notice key={error} tone="bad">
          {error}
        </Notice>
      ))}
      {mirror.differences.length > 0 && (
        <ul class="rows">
          {mirror.differences.slice(0, DIFFERENCES_SHOWN).map(({ path, copies }) => (
            <li key={path} class="row">
              <a class="name grow" href={secretLink({ path, device })}>
                {path}
              </a>
              <span class="hint">
                {copies
                  .filter((copy) => copy.state !== 'current')
                  .map((copy) => `${copy.state} on ${copy.token}`)
                  .join(', ')}
              </span>
            </li>
          ))}
          {mirror.differing > DIFFERENCES_SHOWN && (
            <li class="hint">
              <code>kubectl hsm mirror status</code> lists the rest.
            </li>
          )}
        </ul>
      )}
    </div>
  );
}
