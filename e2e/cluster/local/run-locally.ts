import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { runAttached } from '../run-attached.ts';
import { createCgroup, findHierarchies, removeCgroup } from './cgroups.ts';
import { buildImages, cacheFolder } from './images.ts';
import { NODES } from './network.ts';

/** Builds the images, then runs a command beside a two-node cluster that has no link to the machine's network. */
export async function runLocally(command: string[]): Promise<number> {
  const cgroupName = `hsm-cluster-${process.pid}`;
  const hierarchies = await findHierarchies(cgroupName);
  if (process.getuid?.() !== 0 || !hierarchies.some(({ type }) => type === 'cgroup')) {
    throw new Error('The local cluster needs root and cgroup v1. Elsewhere, use kind: see docs/sandbox.md.');
  }
  await buildImages();
  await rm(join(cacheFolder, 'logs'), { recursive: true, force: true });

  await using cleanup = new AsyncDisposableStack();
  for (const { path } of hierarchies) {
    // A run that was killed may have left one of this name.
    await removeCgroup(path);
    cleanup.defer(() => removeCgroup(path));
    for (const child of ['', ...NODES.map(({ name }) => name)]) await createCgroup(join(path, child));
  }
  // Ctrl-C reaches the cluster too. We stay to remove its cgroups.
  process.on('SIGINT', () => {});
  const tiedToUs = ['setpriv', '--pdeathsig=KILL'];
  const isolated = [
    'unshare',
    '--net',
    '--mount',
    '--pid',
    '--fork',
    '--kill-child',
    '--mount-proc',
    'catatonit',
    '--',
  ];
  const cluster = [process.execPath, join(import.meta.dirname, 'cluster.ts'), cgroupName];
  return await runAttached([...tiedToUs, ...isolated, ...cluster, ...command]);
}
