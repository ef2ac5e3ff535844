import type { SecretSummary } from '@hsm/api/rest/secret-schemas';
import { useEffect, useRef, useState } from 'preact/hooks';
import { CreateDialog } from '../editing/create-dialog.tsx';
import { type SecretAddress, secretLink } from '../route.ts';
import { useApi } from '../session/use-api.ts';
import { useLive } from '../session/use-live.ts';
import { DialogButton } from '../widgets/dialog.tsx';
import { Empty, Loaded } from '../widgets/loaded.tsx';
import { Badge, Notice } from '../widgets/notice.tsx';
import { count } from '../wording.ts';
import { SecretPane } from './secret-pane.tsx';

const PAGE = 200;

export function SecretsPage({ selected }: { selected: SecretAddress | undefined }) {
  const { client, caller } = useApi();
  const live = useLive(() => client().listSecrets({ details: true }));
  const [search, setSearch] = useState('');
  const searchBox = useRef<HTMLInputElement>(null);

  useEffect(() => {
    const jumpToSearch = (event: KeyboardEvent) => {
      if (event.key !== '/' || (event.target as Element).closest('input, textarea, dialog')) return;
      event.preventDefault();
      searchBox.current?.focus();
    };
    addEventListener('keydown', jumpToSearch);
    return () => removeEventListener('keydown', jumpToSearch);
  }, []);

  return (
    <div class={selected ? 'split with-selection' : 'split'}>
      <section class="card index" aria-label="Secrets" onKeyDown={moveWithArrows}>
        <div class="row">
          <h1 class="grow">Secrets</h1>
          {caller.rights.includes('create') && (
            <DialogButton label="New secret" class="primary">
              {(close) => <CreateDialog onClose={close} />}
            </DialogButton>
          )}
        </div>
        <input
          ref={searchBox}
          type="search"
          aria-label="Search by path"
          placeholder="Search by path (press /)"
          spellcheck={false}
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        <Loaded live={live}>
          {({ items = [], warnings }) => (
            <>
              {warnings.map((warning) => (
                <Notice key={warning} tone="warn">
                  {warning}
                </Notice>
              ))}
              {items.length > 0 ? (
                <Matches secrets={items} search={search} selected={selected} />
              ) : (
                warnings.length === 0 && (
                  <Empty title="No secrets yet">Those you may see will be listed here.</Empty>
                )
              )}
            </>
          )}
        </Loaded>
      </section>
      <div class="pane stack">
        {selected ? (
          <SecretPane key={secretLink(selected)} {...selected} />
        ) : (
          <Empty title="Choose a secret">A value is fetched only when you reveal or copy it.</Empty>
        )}
      </div>
    </div>
  );
}

function Matches(props: { secrets: SecretSummary[]; search: string; selected: SecretAddress | undefined }) {
  const { secrets, search, selected } = props;
  const [shown, setShown] = useState(PAGE);
  const words = search.toLowerCase().split(/\s+/);
  const matches = secrets.filter(({ path }) => words.every((word) => path.toLowerCase().includes(word)));
  const severalDevices = secrets.some(({ device }) => device !== secrets[0]?.device);
  const selectedLink = selected && secretLink(selected);
  if (matches.length === 0) return <Empty title="No path matches">Try fewer letters.</Empty>;
  return (
    <>
      <p class="hint" role="status">
        {matches.length < secrets.length && `${matches.length.toLocaleString('en')} of `}
        {count(secrets.length, 'secret')}
      </p>
      <ul class="paths">
        {matches.slice(0, shown).map((secret) => {
          const link = secretLink(secret);
          return (
            <li key={link}>
              <a href={link} aria-current={link === selectedLink ? 'true' : undefined}>
                <span class="grow">
                  <span class="name">{secret.path}</span>
                  {severalDevices && <span class="hint"> on {secret.device.split('/')[1]}</span>}
                </span>
                <Safety {...secret} />
              </a>
            </li>
          );
        })}
        {matches.length > shown && (
          <li class="more">
            <button onClick={() => setShown(shown + PAGE)}>Show more</button>
          </li>
        )}
      </ul>
    </>
  );
}

function Safety({ problem, conflict, keys, tokens }: SecretSummary) {
  if (problem) return <Badge tone="bad">Unavailable</Badge>;
  if (conflict) return <Badge tone="warn">Conflict</Badge>;
  return (
    <span class="hint">
      {count(keys.length, 'key')} · {count(tokens.length, 'copy', 'copies')}
    </span>
  );
}

function moveWithArrows(event: KeyboardEvent) {
  if (event.key !== 'ArrowDown' && event.key !== 'ArrowUp') return;
  const target = event.target as HTMLElement;
  if (target.closest('dialog')) return;
  event.preventDefault();
  const stops = [...(event.currentTarget as Element).querySelectorAll<HTMLElement>('input, .paths li > *')];
  stops[stops.indexOf(target) + (event.key === 'ArrowDown' ? 1 : -1)]?.focus();
}
