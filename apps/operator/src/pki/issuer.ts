import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { configMaps, secrets, type Secret } from '@hsm/runtime/kube/kinds';
import type { Log } from '@hsm/runtime/log';
import type { Config } from '../config.ts';
import { issueAuthority, issueLeaf, usableUntil, type Credential, type LeafProfile } from './certificates.ts';

export interface Identity extends Credential {
  /** The authority that the other side's certificate must come from. */
  ca: string;
}

export const OWN_LABELS = { 'app.kubernetes.io/managed-by': 'hsm-secrets-operator' };
const AUTHORITY_RENEW_BEFORE_MS = 365 * 24 * 60 * 60_000;

export function identityIn(secret: Secret | undefined): Identity {
  const read = (key: string) => Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
  return { cert: read('tls.crt'), key: read('tls.key'), ca: read('ca.crt') };
}

/**
 * Brings the authority and both certificates up to date, and resolves with when the next is due.
 * Replicas may run it at once: every write is conditional, so one wins and the other gets a 409.
 */
export async function renewCertificates(kube: KubeClient, config: Config, log: Log): Promise<number> {
  const { namespace, fullname, tls } = config;

  const save = async (name: string, old: Secret | undefined, { cert, key, ca }: Identity) => {
    const encode = (pem: string) => Buffer.from(pem).toString('base64');
    const data = { 'tls.crt': encode(cert), 'tls.key': encode(key), 'ca.crt': encode(ca) };
    if (old) await kube.replace(secrets, { ...old, data: { ...old.data, ...data } });
    else
      await kube.create(secrets, {
        metadata: { namespace, name, labels: OWN_LABELS },
        type: 'kubernetes.io/tls',
        data,
      });
    log.info('Issued a certificate', { secret: name });
  };

  const stored = await kube.get(secrets, { namespace, name: tls.caSecret });
  let authority: Credential = identityIn(stored);
  if (stored && usableUntil(authority, authority) === 0) {
    throw new Error(
      `Secret ${tls.caSecret} does not hold a certificate authority. Delete it to have one made`,
    );
  }
  if (usableUntil(authority, authority) - AUTHORITY_RENEW_BEFORE_MS <= Date.now()) {
    authority = await issueAuthority(stored && authority);
    await save(tls.caSecret, stored, { ...authority, ca: authority.cert });
  }

  const renewLeaf = async (name: string, profile: LeafProfile) => {
    const old = await kube.get(secrets, { namespace, name });
    const current = identityIn(old);
    const due = usableUntil(current, authority, profile.names) - tls.renewBeforeMs;
    if (current.ca === authority.cert && due > Date.now()) return due;
    await save(name, old, { ...(await issueLeaf(authority, profile, tls.validityMs)), ca: authority.cert });
    return Date.now() + tls.validityMs - tls.renewBeforeMs;
  };
  const service = `${fullname}-api.${namespace}`;
  const due = Math.min(
    await renewLeaf(tls.serverSecret, { names: [AGENT_IDENTITY], usages: ['serverAuth'] }),
    await renewLeaf(tls.clientSecret, {
      names: [
        OPERATOR_IDENTITY,
        `${fullname}-api`,
        service,
        `${service}.svc`,
        `${service}.svc.cluster.local`,
        'localhost',
      ],
      usages: ['clientAuth', 'serverAuth'],
    }),
  );

  // REST callers need the authority's certificate without the right to read a Secret.
  const published = { namespace, name: `${fullname}-ca` };
  const bundle = await kube.get(configMaps, published);
  const data = { 'ca.crt': authority.cert };
  if (!bundle) await kube.create(configMaps, { metadata: { ...published, labels: OWN_LABELS }, data });
  else if (bundle.data?.['ca.crt'] !== authority.cert) await kube.patch(configMaps, published, { data });
  return due;
}
