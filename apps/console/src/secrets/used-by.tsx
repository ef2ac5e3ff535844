import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { ResourceList } from '../widgets/resource-list.tsx';
import { count } from '../wording.ts';

export function UsedBy({ secret: { usedBy, usedByOthers } }: { secret: SecretDetails }) {
  if (usedBy.length + usedByOthers === 0) return <p class="hint">No resource uses this secret.</p>;
  return (
    <>
      {usedBy.length > 0 && <ResourceList resources={usedBy} />}
      {usedByOthers > 0 && (
        <p class="hint">{count(usedByOthers, 'resource')} in namespaces that you may not see.</p>
      )}
    </>
  );
}
