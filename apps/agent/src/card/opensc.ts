import { existsSync } from 'node:fs';
import { machine } from 'node:os';
import { basename } from 'node:path';

/** Where Debian, Fedora and others install it. */
export const OPENSC_MODULE =
  [`/usr/lib/${machine()}-linux-gnu/opensc-pkcs11.so`, '/usr/lib64/opensc-pkcs11.so'].find((path) =>
    existsSync(path),
  ) ?? '/usr/lib/opensc-pkcs11.so';

export function isOpenSc(module: string): boolean {
  return basename(module).includes('opensc');
}
