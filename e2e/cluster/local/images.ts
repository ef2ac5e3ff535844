import { cp, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { repositoryRoot } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';

export const cacheFolder = join(repositoryRoot, '.cluster');
export const archiveFolder = join(cacheFolder, 'archives');

export const IMAGES = {
  pause: 'localhost/pause:test',
  operator: 'localhost/hsm-secrets-operator:test',
  agent: 'localhost/hsm-secrets-agent:softhsm',
};
const BASE = 'localhost/node-base:24-trixie';
const SHIPPED_AGENT = 'localhost/hsm-secrets-agent:test';
const MINUTES = 60_000;

/** In a mount namespace of its own, so that no mount outlives it. */
const isolated = (...command: string[]) =>
  runCommand('unshare', ['--mount', ...command], { cwd: repositoryRoot, timeoutMs: 30 * MINUTES });

const buildah = (args: string[]) =>
  isolated(
    'buildah',
    `--root=${cacheFolder}/storage`,
    `--runroot=${cacheFolder}/run`,
    '--storage-driver=overlay',
    ...args,
  );

async function build(tag: string, file: string, context: string, ...flags: string[]): Promise<void> {
  console.log(`Building ${tag}`);
  const { stdout: fileLimit } = await runCommand('sh', ['-c', 'ulimit -Hn']);
  const trusted = process.env.NODE_EXTRA_CA_CERTS ?? '/etc/ssl/certs/ca-certificates.crt';
  await retryOnce(() =>
    buildah([
      'build',
      '--isolation=chroot',
      '--layers',
      '--pull-never',
      // buildah's defaults need a capability that a CI container lacks.
      `--ulimit=nofile=${fileLimit.trim()}:${fileLimit.trim()}`,
      '--ulimit=nproc=4096:4096',
      // Lent to npm, in case a proxy inspects TLS.
      `--volume=${trusted}:/run/ca.crt:ro`,
      '--build-arg=NODE_EXTRA_CA_CERTS=/run/ca.crt',
      `--tag=${tag}`,
      `--file=${file}`,
      ...flags,
      context,
    ]),
  );
}

/** Downloads fail now and then, and finished layers are cached. */
const retryOnce = <T>(work: () => Promise<T>) => work().catch(work);

/** Stands in for the official Node image, so that the suite needs no registry. */
async function buildBase(): Promise<void> {
  if (await buildah(['inspect', '--type=image', BASE]).catch(() => false)) return;
  const rootfs = join(cacheFolder, 'rootfs.tar');
  const slim = ['doc', 'man', 'locale'].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`);
  await retryOnce(() => isolated('mmdebstrap', '--quiet', '--variant=minbase', ...slim, 'trixie', rootfs));
  await build(BASE, 'e2e/cluster/local/base.Dockerfile', cacheFolder, '--layers=false');
  await rm(rootfs);
}

/** Builds the shipped images and the test's own, and saves them where the nodes import them from. */
export async function buildImages(): Promise<void> {
  await buildBase();
  const shipped = (tag: string, target: string) =>
    build(tag, 'deploy/images/Dockerfile', '.', `--target=${target}`, `--build-arg=BASE_IMAGE=${BASE}`);
  await shipped(IMAGES.operator, 'operator');
  await shipped(SHIPPED_AGENT, 'agent');
  await build(
    IMAGES.agent,
    'e2e/cluster/softhsm.Dockerfile',
    'e2e/cluster',
    `--build-arg=AGENT_IMAGE=${SHIPPED_AGENT}`,
  );

  await rm(archiveFolder, { recursive: true, force: true });
  await mkdir(archiveFolder);
  await cp('/usr/bin/catatonit', join(archiveFolder, 'pause'), { dereference: true });
  await build(IMAGES.pause, 'e2e/cluster/local/pause.Dockerfile', archiveFolder);
  for (const [name, image] of Object.entries(IMAGES)) {
    await buildah(['push', '--quiet', image, `docker-archive:${archiveFolder}/${name}.tar:${image}`]);
  }
  console.log(
    (await buildah(['images', '--filter=dangling=false', '--format={{.Name}}:{{.Tag}} {{.Size}}'])).stdout,
  );
}
