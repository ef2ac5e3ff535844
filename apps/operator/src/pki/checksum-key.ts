import { randomBytes } from 'node:crypto';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { secrets } from '@hsm/runtime/kube/kinds';
import type { Config } from '../config.ts';
import { OWN_LABELS } from './issuer.ts';

const KEY_BYTES = 32;

/** The cluster's key for checksums, made on first use. Unkeyed, a checksum would let a weak value be guessed. */
export async function loadChecksumKey(kube: KubeClient, { namespace, fullname }: Config): Promise<Buffer> {
  const ref = { namespace, name: `${fullname}-checksum-key` };
  const secret =
    (await kube.get(secrets, ref)) ??
    (await kube.create(secrets, {
      metadata: { ...ref, labels: OWN_LABELS },
      immutable: true,
      data: { key: randomBytes(KEY_BYTES).toString('base64') },
    }));
  const key = Buffer.from(secret.data?.key ?? '', 'base64');
  if (key.length < KEY_BYTES)
    throw new Error(`Secret ${ref.name} needs a \`key\` of ${KEY_BYTES} bytes. Delete it to have one made`);
  return key;
}
