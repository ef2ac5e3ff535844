import 'reflect-metadata';
import { KeyObject } from 'node:crypto';
import {
  BasicConstraintsExtension,
  SubjectAlternativeNameExtension,
  X509CertificateGenerator,
} from '@peculiar/x509';

export interface Certificate {
  cert: string;
  key: string;
}

export interface Subject {
  user: string;
  groups?: string[];
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const NAME = 'CN=control-plane';

/** One self-signed certificate that serves on these addresses and signs users' certificates. */
export async function createAuthority(addresses: readonly string[]) {
  const generateKeys = () => crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const ownKeys = await generateKeys();
  const sign = async (
    keys: typeof ownKeys,
    fields: Pick<Parameters<typeof X509CertificateGenerator.create>[0], 'subject' | 'extensions'>,
  ): Promise<Certificate> => {
    const certificate = await X509CertificateGenerator.create({
      ...fields,
      issuer: NAME,
      notBefore: new Date(Date.now() - 60_000),
      publicKey: keys.publicKey,
      signingKey: ownKeys.privateKey,
      signingAlgorithm: ALGORITHM,
    });
    return {
      cert: certificate.toString('pem'),
      key: KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' }).toString(),
    };
  };
  return {
    certificate: await sign(ownKeys, {
      subject: NAME,
      extensions: [
        new BasicConstraintsExtension(true),
        new SubjectAlternativeNameExtension(addresses.map((value) => ({ type: 'ip', value }))),
      ],
    }),
    issue: async ({ user, groups = [] }: Subject) =>
      sign(await generateKeys(), { subject: [...groups.map((group) => ({ O: [group] })), { CN: [user] }] }),
  };
}
