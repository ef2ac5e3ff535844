import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { Fragment } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { DeleteDialog } from '../editing/delete-dialog.tsx';
import { DescriptionDialog, KeysDialog } from '../editing/edit-dialogs.tsx';
import { type SecretAddress, SECRETS_LINK } from '../route.ts';
import { useApi } from '../session/use-api.ts';
import { useLive } from '../session/use-live.ts';
import { DialogButton } from '../widgets/dialog.tsx';
import { Loaded } from '../widgets/loaded.tsx';
import { Notice } from '../widgets/notice.tsx';
import { Time } from '../widgets/time.tsx';
import { Copies } from './copies.tsx';
import { History } from './history.tsx';
import { KeyRow } from './key-row.tsx';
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
        <h2 ref={heading} class="name title grow" tabIndex={-1}>
          {path}
        </h2>
        {secret?.rights.includes('update') && (
          <DialogButton label="Edit description">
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
  const facts = Object.entries({ Version: secret.version, Source: source, Format: format });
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
        {[...facts, ...Object.entries(labels)].map(([name, value]) => (
          <Fragment key={name}>
            {value && (
              <div>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            )}
          </Fragment>
        ))}
      </dl>
      {secret.problem && <Notice tone="bad">{secret.problem}</Notice>}
      {secret.conflict && (
        <Notice tone="warn">
          Tokens were changed apart. Both copies are kept until you choose one below.
        </Notice>
      )}
      <section class="card" aria-label="Keys">
        <div class="row">
          <h3 class="grow">Keys</h3>
          {!secret.problem && !secret.rights.includes('read') && (
            <span class="hint">Your role shows names, not values</span>
          )}
          {secret.rights.includes('update') && (
            <DialogButton label="Add keys">
              {(close) => <KeysDialog secret={secret} onClose={close} />}
            </DialogButton>
          )}
        </div>
        <ul class="rows">
          {secret.keys.map((name) => (
            <KeyRow key={name} secret={secret} name={name} />
          ))}
        </ul>
      </section>
      <div class="columns">
        <Copies secret={secret} />
        <section class="card" aria-label="Used by">
          <h3>Used by</h3>
          <UsedBy secret={secret} />
        </section>
      </div>
    </>
  );
}
