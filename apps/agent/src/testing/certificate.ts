import { mkdtemp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runCommand } from '@hsm/testkit/run-command';

export interface Certificate {
  readonly folder: string;
  readonly cert: Buffer;
  readonly key: Buffer;
}

/** A certificate for a DNS name, in a new folder under `parent`. Without an issuer it is an authority. */
export async function makeCertificate(
  parent: string,
  name: string,
  issuer?: Certificate,
): Promise<Certificate> {
  const folder = await mkdtemp(join(parent, 'certificate-'));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key -out cert'.split(
    ' ',
  );
  const signer = issuer ? ['-CA', join(issuer.folder, 'cert'), '-CAkey', join(issuer.folder, 'key')] : [];
  const names = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=DNS:${name}`];
  await runCommand('openssl', [...request, ...names, ...signer], { cwd: folder });
  return { folder, cert: await readFile(join(folder, 'cert')), key: await readFile(join(folder, 'key')) };
}
