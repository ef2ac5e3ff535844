import { existsSync } from 'node:fs';
import { machine } from 'node:os';
import { basename } from 'node:path';
import type { DeviceSettings } from '@hsm/protocol/agent';

const OPENSC_PATHS = [`/usr/lib/${machine()}-linux-gnu`, '/usr/lib64', '/usr/lib'].map(
  (folder) => `${folder}/opensc-pkcs11.so`,
);
const OPENSC = OPENSC_PATHS.find((path) => existsSync(path)) ?? '/usr/lib/opensc-pkcs11.so';

export function libraryOf({ libraryPath }: DeviceSettings): string {
  return libraryPath || OPENSC;
}

export function isOpenSc(library: string): boolean {
  return basename(library).includes('opensc');
}
