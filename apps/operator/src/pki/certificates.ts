import 'reflect-metadata';
import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  X509Certificate,
  type KeyObject,
} from 'node:crypto';
import * as x509 from '@peculiar/x509';

/** A certificate and its private key, in PEM. */
export interface Credential {
  cert: string;
  key: string;
}

export interface LeafProfile {
  /** The first is also the common name. */
  names: readonly [string, ...string[]];
  usages: readonly ('serverAuth' | 'clientAuth')[];
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const CLOCK_SKEW_MS = 60 * 60_000;
const AUTHORITY_VALIDITY_MS = 10 * 365 * 24 * 60 * 60_000;

const newKey = () => generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
const toPem = (key: KeyObject) => key.export({ type: 'pkcs8', format: 'pem' }).toString();
const signerOf = (key: KeyObject) => key.toCryptoKey(ALGORITHM, false, ['sign']);
const publicHalf = (key: KeyObject) => createPublicKey(key).toCryptoKey(ALGORITHM, true, ['verify']);
const lasting = (ms: number) => ({
  notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
  notAfter: new Date(Date.now() + ms),
});

/** A renewed authority keeps its key and name, so the certificates that it has issued stay valid. */
export async function issueAuthority(renewed?: Credential): Promise<Credential> {
  const key = renewed ? createPrivateKey(renewed.key) : newKey();
  const name = renewed ? new x509.X509Certificate(renewed.cert).subjectName : 'CN=hsm-secrets-operator CA';
  const cert = await x509.X509CertificateGenerator.create({
    subject: name,
    issuer: name,
    ...lasting(AUTHORITY_VALIDITY_MS),
    publicKey: publicHalf(key),
    signingKey: signerOf(key),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(publicHalf(key)),
    ],
  });
  return { cert: `${cert.toString()}\n`, key: toPem(key) };
}

export async function issueLeaf(
  authority: Credential,
  profile: LeafProfile,
  validityMs: number,
): Promise<Credential> {
  const key = newKey();
  const issuer = new x509.X509Certificate(authority.cert);
  const issuerKeyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const cert = await x509.X509CertificateGenerator.create({
    subject: `CN=${profile.names[0]}`,
    issuer: issuer.subjectName,
    ...lasting(validityMs),
    publicKey: publicHalf(key),
    signingKey: signerOf(createPrivateKey(authority.key)),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(profile.usages.map((usage) => x509.ExtendedKeyUsage[usage])),
      new x509.SubjectAlternativeNameExtension(profile.names.map((value) => ({ type: 'dns', value }))),
      ...(issuerKeyId ? [new x509.AuthorityKeyIdentifierExtension(issuerKeyId)] : []),
    ],
  });
  return { cert: `${cert.toString()}\n`, key: toPem(key) };
}

/** When it expires, in epoch milliseconds; 0 if it is broken, lacks a name or is not the authority's. */
export function usableUntil(
  credential: Credential,
  authority: Credential,
  names: readonly string[] = [],
): number {
  try {
    const cert = new X509Certificate(credential.cert);
    const isUsable =
      cert.checkPrivateKey(createPrivateKey(credential.key)) &&
      cert.verify(new X509Certificate(authority.cert).publicKey) &&
      names.every((name) => cert.checkHost(name));
    return isUsable ? cert.validToDate.getTime() : 0;
  } catch {
    return 0;
  }
}
