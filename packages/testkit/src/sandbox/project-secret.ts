import { mkdirSync, mkdtempSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

/** Writes a TLS Secret into a folder as the kubelet does: its files change together, by one swapped link. */
export function projectSecret(folder: string, data: Record<string, string>): void {
  mkdirSync(folder, { recursive: true });
  const version = mkdtempSync(join(folder, '..version-'));
  for (const [name, value] of Object.entries(data)) writeFileSync(join(version, name), value, 'base64');
  const link = (target: string, name: string) => {
    symlinkSync(target, join(folder, '..next'));
    renameSync(join(folder, '..next'), join(folder, name));
  };
  link(basename(version), '..data');
  for (const name of Object.keys(data)) link(join('..data', name), name);
}
