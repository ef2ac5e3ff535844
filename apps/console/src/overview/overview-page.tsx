import type { Overview } from '@hsm/api/rest/device-schemas';
import { useEffect } from 'preact/hooks';
import { useApi } from '../session/use-api.ts';
import { useLive } from '../session/use-live.ts';
import { Empty, Loaded } from '../widgets/loaded.tsx';
import { ResourceList } from '../widgets/resource-list.tsx';
import { count } from '../wording.ts';
import { concerns } from './concerns.ts';
import { DeviceSection } from './device-section.tsx';

const TITLE = document.title;

export function OverviewPage() {
  const { client, caller } = useApi();
  const live = useLive(() => client().overview());
  return (
    <div class="stack roomy">
      <Loaded live={live}>
        {(overview) => (
          <>
            <Verdict overview={overview} current={!live.error} />
            {overview.notReady.length > 0 && (
              <section class="card">
                <h2>Not Ready</h2>
                <ResourceList resources={overview.notReady} />
              </section>
            )}
            {overview.devices.map((device) => (
              <DeviceSection key={device.device} device={device} />
            ))}
            {overview.devices.length === 0 &&
              (caller.rights.includes('viewTokens') ? (
                <Empty title="No HSMDevice yet">Create one to tell the operator which tokens to open.</Empty>
              ) : (
                <Empty title="Tokens are not shown">
                  Seeing them takes a role in the HSMDevice's namespace.
                </Empty>
              ))}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Verdict({ overview, current }: { overview: Overview; current: boolean }) {
  const lines = concerns(overview);
  useEffect(() => {
    document.title = lines.length > 0 ? `(${lines.length}) ${TITLE}` : TITLE;
    return () => void (document.title = TITLE);
  }, [lines.length]);

  const tokens = overview.devices.flatMap((device) => device.tokens).filter((t) => t.trust === 'approved');
  const secrets = overview.devices.reduce((sum, device) => sum + device.secrets, 0);
  const [tone, headline] = !current
    ? ['plain', 'The current state is unknown']
    : lines.length > 0
      ? ['warn', `${count(lines.length, 'thing needs', 'things need')} attention`]
      : ['good', tokens.length > 0 ? 'Everything is in order' : 'Nothing to report'];

  return (
    <section class={`verdict card ${tone}`}>
      <div class="grow">
        <h1>{headline}</h1>
        {lines.length === 0 ? (
          <p class="hint">This page updates by itself.</p>
        ) : (
          <ul>
            {lines.map((line) => (
              <li key={line}>{line}</li>
            ))}
          </ul>
        )}
      </div>
      <dl class="figures">
        {tokens.length > 0 && (
          <>
            <Figure label="Secrets" value={secrets} />
            <Figure
              label="Tokens available"
              value={tokens.filter((t) => t.available).length}
              of={tokens.length}
            />
          </>
        )}
        <Figure
          label="Resources Ready"
          value={overview.resources - overview.notReady.length}
          of={overview.resources}
        />
      </dl>
    </section>
  );
}

function Figure({ label, value, of }: { label: string; value: number; of?: number }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>
        {value.toLocaleString('en')}
        {of !== undefined && <small> / {of.toLocaleString('en')}</small>}
      </dd>
    </div>
  );
}
