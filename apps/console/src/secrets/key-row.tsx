import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { decodeValues } from '@hsm/api/rest/values';
import { useEffect, useState } from 'preact/hooks';
import { RemoveKeyDialog } from '../editing/edit-dialogs.tsx';
import { useApi } from '../session/use-api.ts';
import { DialogButton } from '../widgets/dialog.tsx';
import { Failure } from '../widgets/notice.tsx';
import { useAction } from '../widgets/use-action.ts';
import { size } from '../wording.ts';

const REVEAL_MS = 30_000;

type Bytes = Uint8Array<ArrayBuffer>;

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
  const [value, setValue] = useState<Bytes>();
  const action = useAction();

  useEffect(() => setValue(undefined), [secret.version, paused]);
  useEffect(() => {
    const timer = setTimeout(() => setValue(undefined), REVEAL_MS);
    return () => clearTimeout(timer);
  }, [value]);

  async function fetchValue(): Promise<Bytes> {
    const { data } = await client(secret.device).readSecret(secret.path, { key: name });
    const bytes = decodeValues(data).get(name);
    if (!bytes) throw new Error(`The secret no longer has the key ${name}.`);
    return bytes;
  }
  const toggle = action.submit(async () => setValue(value ? undefined : await fetchValue()));
  const copy = action.submit(async () => {
    const text = asText(await fetchValue());
    if (text === undefined) throw new Error('This value is not text. Reveal it to download it.');
    await navigator.clipboard.writeText(text);
    announce(`Copied ${name}`);
  });

  return (
    <li class="stack tight">
      <div class="row">
        <span class="name grow">{name}</span>
        <span class="row tight">
          {secret.rights.includes('read') && (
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
              {secret.keys.length > 1 && (
                <DialogButton label="Remove" about={name} class="quiet risky">
                  {(close) => <RemoveKeyDialog secret={secret} name={name} onClose={close} />}
                </DialogButton>
              )}
            </>
          )}
        </span>
      </div>
      {value && <Value name={name} bytes={value} />}
      <Failure error={action.error} />
    </li>
  );
}

function Value({ name, bytes }: { name: string; bytes: Bytes }) {
  const text = asText(bytes);
  function download() {
    const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: name }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <>
      {text && (
        <pre class="value" tabIndex={0} translate={false}>
          {text}
        </pre>
      )}
      <div class="row hint">
        <span class="grow">
          {text === undefined && 'Binary, '}
          {size(bytes.length)}
          {text?.endsWith('\n') && ', ends with a newline'}
        </span>
        <button class="quiet" aria-label={`Download ${name}`} onClick={download}>
          Download
        </button>
      </div>
    </>
  );
}

function asText(bytes: Bytes): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
