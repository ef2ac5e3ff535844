import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { decodeValues } from '@hsm/api/rest/values';
import { useLayoutEffect, useState } from 'preact/hooks';
import { RemoveKeyDialog } from '../editing/edit-dialogs.tsx';
import { useApi } from '../session/use-api.ts';
import { DialogButton } from '../widgets/dialog.tsx';
import { Failure } from '../widgets/notice.tsx';
import { useAction } from '../widgets/use-action.ts';
import { asText, type Bytes, Value } from './value.tsx';

const REVEAL_MS = 30_000;

interface Revealed {
  readonly bytes: Bytes;
  /** The version that was read, and the one that the page showed at the time, which may be older. */
  readonly versions: readonly (string | undefined)[];
}

export function KeyRow({
  secret,
  name,
  onEdit,
}: {
  secret: SecretDetails;
  name: string;
  onEdit: () => void;
}) {
  const { client, announce, paused } = useApi();
  const [revealed, setRevealed] = useState<Revealed>();
  const action = useAction();
  const mayRead = secret.rights.includes('read');
  const value =
    mayRead && !paused && revealed?.versions.includes(secret.version) ? revealed.bytes : undefined;

  useLayoutEffect(() => {
    if (!revealed) return undefined;
    const hide = () => setRevealed(undefined);
    const timer = setTimeout(hide, REVEAL_MS);
    // The timer stands still while the machine sleeps, or the page waits behind the Back button.
    document.addEventListener('visibilitychange', hide);
    return () => {
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', hide);
    };
  }, [revealed]);

  async function fetchValue(): Promise<Revealed> {
    const { data, version } = await client(secret.device).readSecret(secret.path, { key: name });
    const bytes = decodeValues(data).get(name);
    if (!bytes) throw new Error(`The secret no longer has the key ${name}.`);
    return { bytes, versions: [version, secret.version] };
  }
  const toggle = action.submit(async () => setRevealed(value ? undefined : await fetchValue()));
  const copy = action.submit(async () => {
    const text = asText((await fetchValue()).bytes);
    if (text === undefined) throw new Error('This value is not text. Reveal it to download it.');
    await navigator.clipboard.writeText(text);
    announce(`Copied ${name}`);
  });

  return (
    <li class="stack tight" aria-busy={action.busy}>
      <div class="row">
        <span class="name grow">{name}</span>
        <span class="row tight">
          {mayRead && (
            <>
              <button class="quiet" aria-label={`${value ? 'Hide' : 'Reveal'} ${name}`} onClick={toggle}>
                {value ? 'Hide' : 'Reveal'}
              </button>
              <button class="quiet" aria-label={`Copy ${name}`} onClick={copy}>
                Copy
              </button>
            </>
          )}
          {secret.rights.includes('update') && (
            <>
              <button class="quiet" aria-label={`Edit ${name}`} onClick={onEdit}>
                Edit
              </button>
              <DialogButton label="Remove" about={name} class="quiet risky" hidden={secret.keys.length === 1}>
                {(close) => <RemoveKeyDialog secret={secret} name={name} onClose={close} />}
              </DialogButton>
            </>
          )}
        </span>
      </div>
      {value && <Value name={name} bytes={value} />}
      <Failure error={action.error} />
    </li>
  );
}
