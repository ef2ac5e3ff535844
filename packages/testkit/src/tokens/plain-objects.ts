import type { TokenObject } from './object-process.ts';

export interface PlainSecret {
  readonly data?: Record<string, string | Uint8Array>;
  /** The predecessor's metadata JSON. A string is stored as it is, so it may be broken. */
  readonly metadata?: object | string;
}

/** The objects that the predecessor writes for a secret. */
export function plainObjects(path: string, { data = {}, metadata }: PlainSecret): TokenObject[] {
  const values = Object.entries(data);
  if (metadata !== undefined) {
    values.push(['_metadata', typeof metadata === 'string' ? metadata : JSON.stringify(metadata)]);
  }
  return values.map(([key, value]) => ({
    label: key === 'data' ? path : `${path}/${key}`,
    application: 'hsm-secrets-operator',
    value: Buffer.from(value),
  }));
}
