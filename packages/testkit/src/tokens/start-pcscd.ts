import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ManagedProcess } from '../managed-process.ts';
import { runCommand } from '../run-command.ts';

const TRIES_ANSWER = { blank: [0x6a, 0x88], unreadable: [0x63, 0xc3] };

/**
 * The system's pcscd in a folder of its own, with a virtual reader for each USB serial, named as libccid names
 * a Pico. Clients reach it with `PCSCLITE_CSOCK_NAME` set to `socket`.
 */
export async function startPcscd(folder: string, serials: readonly string[]) {
  const driver = join(folder, 'reader.so');
  const socket = join(folder, 'pcscd.comm');
  const cardFile = (serial: string) => join(folder, `${serial}.card`);
  await mkdir(join(folder, 'readers'), { recursive: true });
  await runCommand('cc', ['-shared', '-fPIC', '-o', driver, join(import.meta.dirname, 'virtual-reader.c')]);
  for (const serial of serials) {
    const name = `Pico Key [Pico Key CCID OTP FIDO Interfac] (${serial})`;
    await writeFile(
      join(folder, 'readers', serial),
      `FRIENDLYNAME "${name}"\nDEVICENAME ${cardFile(serial)}\nLIBPATH ${driver}\n`,
    );
    // pcscd refuses a reader whose device is missing.
    await writeFile(cardFile(serial), Buffer.from(TRIES_ANSWER.blank));
  }

  // Its paths are compiled in. A copy with others of the same length leaves the machine's socket and readers alone.
  const program = (await readFile('/usr/sbin/pcscd', 'latin1'))
    .replaceAll('/run/pcscd', '/dev/fd/9/')
    .replaceAll('/pcsc/drivers', '/pcsc/nothing');
  if (program.includes('/run/pcs')) throw new Error('This build of pcscd cannot be given another socket');
  await writeFile(join(folder, 'pcscd'), program, { encoding: 'latin1', mode: 0o755 });
  const options = ['--foreground', '--config', join(folder, 'readers')];
  if (program.includes('disable-polkit')) options.push('--disable-polkit');
  const process = new ManagedProcess({
    command: 'sh',
    args: ['-c', 'exec "$0/pcscd" "$@" 9<"$0"', folder, ...options],
    logFile: join(folder, 'pcscd.log'),
    probe: () => existsSync(socket),
  });
  await process.start();

  return {
    socket,
    process,
    remove: (serial: string) => rm(cardFile(serial)),
    /** An `unreadable` card has a PIN, but OpenSC shows it as blank all the same. */
    async insert(serial: string, kind: keyof typeof TRIES_ANSWER = 'blank') {
      await writeFile(join(folder, 'new.card'), Buffer.from(TRIES_ANSWER[kind]));
      await rename(join(folder, 'new.card'), cardFile(serial));
    },
    /** The instruction byte of each command since the card was inserted. */
    instructions: async (serial: string) => [...(await readFile(cardFile(serial))).subarray(2)],
  };
}
