import type { ResourceState } from '@hsm/api/rest/secret-schemas';
import { Badge } from './notice.tsx';

const SHOWN = 50;

export function ResourceList({ resources }: { resources: readonly ResourceState[] }) {
  return (
    <ul class="rows">
      {resources.slice(0, SHOWN).map(({ kind, namespace, name, secretName, ready, reason, message }) => (
        <li key={`${kind}/${namespace}/${name}`}>
          <div class="row unbroken">
            <span class="row baseline grow">
              <span class="name">{namespace ? `${namespace}/${name}` : name}</span>
              <span class="hint">
                {kind}
                {secretName && `, Secret ${secretName}`}
              </span>
            </span>
            <Badge tone={ready ? 'good' : 'bad'}>{ready ? 'Ready' : reason}</Badge>
          </div>
          {!ready && <p class="message">{message}</p>}
        </li>
      ))}
      {resources.length > SHOWN && (
        <li class="hint">
          And {resources.length - SHOWN} more. <code>kubectl get hsmsecrets -A</code> lists them all.
        </li>
      )}
    </ul>
  );
}
