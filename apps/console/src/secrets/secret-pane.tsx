import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { useEffect, useRef } from 'preact/hooks';
import { DeleteDialog } from '../editing/delete-dialog.tsx';
import { DescriptionDialog } from '../editing/edit-dialogs.tsx';
import { type SecretAddress, SECRETS_LINK } from '../route.ts';
import { useApi } from '../session/use-api.ts';
import { useLive } from '../session/use-live.ts';
import { DialogButton } from '../widgets/dialog.tsx';
import { Loaded } from '../widgets/loaded.tsx';
import { Notice } from '../widgets/notice.tsx';
import { Time } from '../widgets/time.tsx';
import { Copies } from './copies.tsx';
import { History } from './history.tsx';
import { Keys } from './keys.tsx';
import { UsedBy } from './used-by.tsx';

export function SecretPane({ path, device }: SecretAddress) {
  const { client } = useApi();
  const live = useLive(() => client(device).describeSecret(path));
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);

  const secret = live.data;
  return (
    <>
      <a class="narrow-only" href={SECRETS_LINK}>
        All secrets
      </a>
      <div class="row">
        <h1 ref={heading} class="name title grow" tabIndex={-1}>
          {path}
        </h1>
        {secret?.rights.includes('update') && (
          <DialogButton label="Edit description" hidden={!!secret.problem}>
            {(close) => <DescriptionDialog secret={secret} onClose={close} />}
          </DialogButton>
        )}
        {secret?.rights.includes('delete') && (
          <DialogButton label="Delete" class="risky">
            {(close) => <DeleteDialog secret={secret} onClose={close} />}
          </DialogButton>
        )}
      </div>
      <Loaded live={live}>{(details) => <Details secret={details} />}</Loaded>
      {secret?.version && <History secret={secret} />}
    </>
  );
}

function Details({ secret }: { secret: SecretDetails }) {
  const { description, labels = {}, source, format } = secret.metadata;
  const facts = [
    ...Object.entries({ Version: secret.version, Source: source, Format: format }),
    ...Object.entries(labels),
  ].filter(([, value]) => value);
  return (
    <>
      {description && <p class="description">{description}</p>}
      <dl class="facts inline">
        {secret.time && (
          <div>
            <dt>Changed</dt>
            <dd>
              <Time at={secret.time} />
            </dd>
          </div>
        )}
        {facts.map(([name, value], index) => (
          <div key={index}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {secret.problem && <Notice tone="bad">{secret.problem}</Notice>}
      {secret.conflict && (
        <Notice tone="warn">
          Tokens were changed apart. Both copies are kept until you choose one below.
        </Notice>
      )}
      <Keys secret={secret} />
      <div class="columns">
        <Copies secret={secret} />
        <section class="card" aria-label="Used by">
          <h2 class="minor">Used by</h2>
          <UsedBy secret={secret} />
        </section>
      </div>
    </>
  );
}
