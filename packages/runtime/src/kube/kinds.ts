import type * as k8s from '@kubernetes/client-node';
import type { Kind, ObjectMeta, Wire } from './kind.ts';

type Stored<T> = Omit<Wire<T>, 'metadata'> & { metadata: ObjectMeta };
type Namespaced<T> = Stored<T> & { metadata: { namespace: string } };

export type Secret = Namespaced<k8s.V1Secret>;
export type ConfigMap = Namespaced<k8s.V1ConfigMap>;
export type Pod = Namespaced<k8s.V1Pod>;
export type Service = Namespaced<k8s.V1Service>;
export type ServiceAccount = Namespaced<k8s.V1ServiceAccount>;
export type KubeEvent = Namespaced<k8s.CoreV1Event>;
export type Namespace = Stored<k8s.V1Namespace>;
export type KubeNode = Stored<k8s.V1Node>;
export type Lease = Namespaced<k8s.V1Lease>;
export type Deployment = Namespaced<k8s.V1Deployment>;
export type StatefulSet = Namespaced<k8s.V1StatefulSet>;
export type DaemonSet = Namespaced<k8s.V1DaemonSet>;

const builtIn = <T>(apiVersion: string, kind: string): Kind<T> => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
});

export const secrets = builtIn<Secret>('v1', 'Secret');
export const configMaps = builtIn<ConfigMap>('v1', 'ConfigMap');
export const pods = builtIn<Pod>('v1', 'Pod');
export const services = builtIn<Service>('v1', 'Service');
export const serviceAccounts = builtIn<ServiceAccount>('v1', 'ServiceAccount');
export const events = builtIn<KubeEvent>('v1', 'Event');
export const namespaces = builtIn<Namespace>('v1', 'Namespace');
export const nodes = builtIn<KubeNode>('v1', 'Node');
export const leases = builtIn<Lease>('coordination.k8s.io/v1', 'Lease');
export const deployments = builtIn<Deployment>('apps/v1', 'Deployment');
export const statefulSets = builtIn<StatefulSet>('apps/v1', 'StatefulSet');
export const daemonSets = builtIn<DaemonSet>('apps/v1', 'DaemonSet');
