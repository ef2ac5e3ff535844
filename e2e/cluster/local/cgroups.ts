import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { eventually } from '@hsm/testkit/eventually';

export interface Hierarchy {
  mountPoint: string;
  type: string;
  /** Its controllers, as mount options. */
  options: string;
  /** The cluster's cgroup. It lies under this process's, whose limits therefore still hold. */
  path: string;
}

export async function findHierarchies(name: string): Promise<Hierarchy[]> {
  const rows = async (file: string, separator: string) =>
    (await readFile(file, 'utf8')).split('\n').map((line) => line.split(separator));
  const own = await rows('/proc/self/cgroup', ':');
  return (await rows('/proc/self/mounts', ' ')).flatMap(([, mountPoint = '', type = '', flags = '']) => {
    if (!type.startsWith('cgroup') || !mountPoint.startsWith('/sys/fs/cgroup')) return [];
    const isOurs = (controllers = '') =>
      type === 'cgroup2' ? controllers === '' : `,${flags},`.includes(`,${controllers},`);
    const [, options, parent = '/'] = own.find(([, controllers]) => isOurs(controllers)) ?? [];
    return { mountPoint, type, options: options || 'rw', path: join(mountPoint, parent, name) };
  });
}

export async function createCgroup(path: string): Promise<void> {
  await mkdir(path);
  // A cpuset starts with no CPU and no memory.
  for (const file of ['cpuset.cpus', 'cpuset.mems'].filter((name) => existsSync(join(path, name)))) {
    await writeFile(join(path, file), await readFile(join(dirname(path), file)));
  }
}

export async function removeCgroup(path: string): Promise<void> {
  if (!existsSync(path)) return;
  for (const entry of await readdir(path, { withFileTypes: true })) {
    if (entry.isDirectory()) await removeCgroup(join(path, entry.name));
  }
  // It is busy until the kernel has reaped its last process.
  await eventually(() => rmdir(path));
}
