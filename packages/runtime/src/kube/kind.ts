import type { V1ObjectMeta } from '@kubernetes/client-node';

/** A client-node model as it is in JSON, where times are text. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type ObjectMeta = Wire<V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };

/** An object that the API server has stored. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

/** An object to send: the server fills in the rest of its metadata. */
export type Draft<T> = Partial<Omit<T, 'metadata'>> & { metadata: Wire<V1ObjectMeta> };

export interface Kind<T = KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Never set: it carries the object's type. */
  type?: T;
}

export interface ObjectRef {
  name: string;
  namespace?: string;
}

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function refOf(key: string): ObjectRef {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

export function pathOf(
  kind: Kind<unknown>,
  { namespace, name }: Partial<ObjectRef>,
  subresource?: string,
): string {
  const root = kind.apiVersion === 'v1' ? '/api/v1' : `/apis/${kind.apiVersion}`;
  const scope = namespace ? ['namespaces', namespace] : [];
  // An empty name would address the whole collection.
  if (name === '') throw new Error(`A ${kind.kind} needs a name`);
  const segments = [...scope, kind.plural, name, subresource].filter((segment) => segment !== undefined);
  return `${root}/${segments.map(encodeURIComponent).join('/')}`;
}
