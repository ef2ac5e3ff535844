import { type LabelSelector, matchesSelector } from './resources/label-selector.ts';

/** The part of an HSMDevice that says who may use its paths. */
interface GrantingDevice {
  readonly metadata: { readonly name: string; readonly namespace?: string };
  readonly spec: { readonly access?: readonly Grant[] };
}

interface Grant {
  readonly paths: readonly string[];
  readonly namespaces?: readonly string[];
  readonly namespaceSelector?: LabelSelector;
  readonly write?: boolean;
}

interface Requester {
  readonly namespace: string;
  /** The namespace's labels. Unset when it is not known, and then no selector matches it. */
  readonly labels: Readonly<Record<string, string>> | undefined;
  readonly write: boolean;
}

export interface AccessRequest extends Requester {
  readonly path: string;
}

/** Whether `path` fits `pattern`, where `*` is any run of characters. It never backtracks. */
export function matchesPath(pattern: string, path: string): boolean {
  const [prefix = '', ...middle] = pattern.split('*');
  const suffix = middle.pop();
  if (suffix === undefined) return path === pattern;
  if (!path.startsWith(prefix) || !path.endsWith(suffix)) return false;

  let position = prefix.length;
  for (const part of middle) {
    const found = path.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return position <= path.length - suffix.length;
}

/** The path patterns that a namespace may read or write, with `{namespace}` filled in. */
export function grantedPatterns(device: GrantingDevice, requester: Requester): string[] {
  const { namespace } = requester;
  if (namespace === device.metadata.namespace) return ['*'];
  // The name becomes part of a pattern, and a REST caller can send any text as one.
  if (namespace === '' || namespace.includes('*')) return [];
  return (device.spec.access ?? [])
    .filter((grant) => appliesTo(grant, requester))
    .flatMap((grant) => grant.paths.map((pattern) => pattern.split('{namespace}').join(namespace)));
}

export function mayAccess(device: GrantingDevice, request: AccessRequest): boolean {
  return grantedPatterns(device, request).some((pattern) => matchesPath(pattern, request.path));
}

/** The narrowest rule that allows a request. */
export function suggestRule({ namespace, path, write }: Omit<AccessRequest, 'labels'>) {
  return { paths: [path], namespaces: [namespace], ...(write && { write }) };
}

/** Made from the request alone, so it cannot show whether the path exists. */
export function accessDeniedMessage(device: GrantingDevice, request: Omit<AccessRequest, 'labels'>): string {
  const { name, namespace } = device.metadata;
  return (
    `Namespace ${request.namespace} may not ${request.write ? 'write' : 'read'} path ${request.path}. ` +
    `Add this rule to spec.access of HSMDevice ${namespace}/${name}: ${JSON.stringify(suggestRule(request))}`
  );
}

function appliesTo(grant: Grant, { namespace, labels, write }: Requester): boolean {
  if (write && !grant.write) return false;
  if (grant.namespaces?.includes(namespace)) return true;
  return !!grant.namespaceSelector && !!labels && matchesSelector(grant.namespaceSelector, labels);
}
