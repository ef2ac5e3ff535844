import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from './kube/kind.ts';

const intentOf = ({ metadata }: KubeObject) => [
  metadata.uid,
  metadata.generation,
  metadata.deletionTimestamp,
  metadata.labels,
  metadata.annotations,
];

/** Whether a change to one of our own resources needs a reconcile. One to its status alone does not. */
export function intentChanged(current: KubeObject | undefined, previous: KubeObject | undefined): boolean {
  return !current || !previous || !isDeepStrictEqual(intentOf(current), intentOf(previous));
}
