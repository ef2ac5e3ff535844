import type { Metadata } from './secret.ts';

// The predecessor keeps its bookkeeping among a secret's labels.
export const SYNC_VERSION = 'sync.version';
export const SYNC_TIMESTAMP = 'sync.timestamp';
export const SYNC_SOURCE = 'sync.source';
const SYNC_DELETED = 'sync.deleted';
const SYNC_LABELS = new Set([SYNC_VERSION, SYNC_TIMESTAMP, SYNC_DELETED, SYNC_SOURCE]);

/** Fifteen digits leave room to count on from any version without losing precision. */
export function syncVersion({ labels }: Metadata): number {
  const label = labels.get(SYNC_VERSION) ?? '';
  return /^\d{1,15}$/.test(label) ? Number(label) : 0;
}

export function syncTimestamp({ labels }: Metadata): number {
  return Date.parse(labels.get(SYNC_TIMESTAMP) ?? '') || 0;
}

export function isSyncDeleted({ labels }: Metadata): boolean {
  return labels.get(SYNC_DELETED) === 'true';
}

export function withoutSyncLabels(metadata: Metadata): Metadata {
  return { ...metadata, labels: new Map([...metadata.labels].filter(([name]) => !SYNC_LABELS.has(name))) };
}
