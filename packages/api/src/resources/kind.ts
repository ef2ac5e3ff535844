import type * as z from 'zod';

export const GROUP = 'hsm.j5t.io';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;

interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

interface ResourceMeta {
  name: string;
  uid: string;
  resourceVersion: string;
  generation: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

/** A cluster-scoped resource as the API server returns it, with defaults filled in. */
export interface ClusterResource<Spec extends z.ZodType, Status extends z.ZodType> {
  apiVersion: string;
  kind: string;
  metadata: ResourceMeta;
  spec: z.output<Spec>;
  status: z.output<Status>;
}

export interface NamespacedResource<Spec extends z.ZodType, Status extends z.ZodType> extends ClusterResource<
  Spec,
  Status
> {
  metadata: ResourceMeta & { namespace: string };
}

export interface PrinterColumn {
  name: string;
  type: 'string' | 'integer' | 'boolean' | 'date';
  jsonPath: string;
  /** 1 shows the column only with `-o wide`. */
  priority?: number;
}

export interface CelRule {
  rule: string;
  message: string;
  fieldPath?: string;
}

export interface KindDefinition {
  kind: string;
  plural: string;
  shortNames?: string[];
  namespaced: boolean;
  description: string;
  spec: z.ZodType;
  status: z.ZodType;
  /** Shown by `kubectl get`, before Age. */
  columns: PrinterColumn[];
  /** Rules over the whole object, which can see `self.metadata.name`. */
  rules?: CelRule[];
}

export interface CustomKind<T> extends KindDefinition {
  apiVersion: string;
  /** Never set: it carries the resource's type to the Kubernetes client. */
  type?: T;
}

export function defineKind<T>(definition: KindDefinition): CustomKind<T> {
  return { apiVersion: API_VERSION, ...definition };
}

/** Admission rules for a schema: `schema.meta(cel(...))`. A zod `refine` would not reach the CRD. */
export function cel(...rules: CelRule[]) {
  return { 'x-kubernetes-validations': rules };
}
