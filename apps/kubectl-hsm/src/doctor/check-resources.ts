import { mayAccess } from '@hsm/api/access';
import { namesDevice } from '@hsm/api/names-device';
import { namesOperator } from '@hsm/api/parent-ref';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import type { ResourceState } from '@hsm/api/rest/secret-schemas';
import { keyOf } from '@hsm/runtime/kube/kind';
import { count, some } from '@hsm/terminal/output';
import { toYaml } from '@hsm/terminal/show';
import type { Operator } from '../connection/find-operator.ts';
import { type Finding, findingsOf } from './finding.ts';
import type { PathUser } from './list-path-users.ts';

type Parent = Pick<Operator, 'name' | 'namespace'>;

const label = (resource: Pick<PathUser, 'kind' | 'namespace' | 'name'>) =>
  `${resource.kind} ${keyOf(resource)}`;

export function checkParentRefs(operator: Parent, resources: readonly PathUser[]): Finding[] {
  const { ok, warning, fault } = findingsOf('parentRef');
  const others = resources.filter(({ parentRef }) => !namesOperator(parentRef, operator));
  if (others.length === 0) return [ok(`${count(resources.length, 'resource')}, all for this operator`)];
  const fix = `To have this operator handle them, set:\nparentRef: {name: ${operator.name}, namespace: ${operator.namespace}}`;
  return [...Map.groupBy(others, ({ handled, parentRef }) => handled && parentRef !== undefined)].map(
    ([handled, group]) =>
      handled
        ? warning(`left to another operator: ${some(group.map(label))}`, fix)
        : fault(`no operator handles ${some(group.map(label))}`, fix),
  );
}

/** Works from the manifests alone, so the rules can be prepared before the operator is running. */
export function checkGrants(
  devices: readonly HSMDevice[],
  resources: readonly PathUser[],
  labelsOf: ReadonlyMap<string, Record<string, string>>,
): Finding[] {
  const { ok, fault } = findingsOf('Grants');
  const denied = resources
    .flatMap(({ needs }) => needs ?? [])
    .flatMap((need) => {
      const candidates = devices.filter((device) => namesDevice(need.device, device));
      const request = { ...need, labels: labelsOf.get(need.namespace) };
      if (candidates.length === 0 || candidates.some((device) => mayAccess(device, request))) return [];
      return [{ ...need, where: candidates.map(({ metadata }) => keyOf(metadata)).join(' or ') }];
    });
  if (denied.length === 0) return [ok('every resource may use its path')];
  return [...Map.groupBy(denied, ({ where }) => where)].map(([where, needs]) =>
    fault(
      `${count(needs.length, 'resource')} may not use the path that ${needs.length === 1 ? 'it names' : 'they name'}`,
      `Check that each namespace should have these, then add them to spec.access of HSMDevice ${where}:\n` +
        toYaml(rulesFor(needs)).trimEnd(),
    ),
  );
}

/** One rule for each namespace's reads, and one for its writes. */
function rulesFor(needs: readonly NonNullable<PathUser['needs']>[]) {
  const groups = Map.groupBy(needs, ({ namespace, write }) => `${namespace} ${write}`);
  return [...groups.values()].map((group) => ({
    namespaces: [group[0]?.namespace],
    paths: [...new Set(group.map(({ path }) => path))].sort(),
    write: group[0]?.write || undefined,
  }));
}

export function checkReadiness(total: number, notReady: readonly ResourceState[]): Finding[] {
  const { ok, fault } = findingsOf('Resources');
  if (notReady.length === 0) return [ok(`${total} of ${total} Ready`)];
  return [...Map.groupBy(notReady, ({ reason }) => reason)].map(([reason, group]) => {
    const examples = group.slice(0, 3).map((resource) => `${label(resource)}: ${resource.message}`);
    const more = group.length > examples.length ? ['kubectl hsm status lists the rest.'] : [];
    return fault(`${group.length} not Ready (${reason})`, [...examples, ...more].join('\n'));
  });
}
