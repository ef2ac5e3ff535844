import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, rename, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { runCommand } from '../run-command.ts';
import type { ObjectRequest, TokenObject } from './object-process.ts';
import { plainObjects, type PlainSecret } from './plain-objects.ts';

export const TOKEN_PIN = '648219';
export const TOKEN_SO_PIN = '3537363231383830';

export type ObjectChanges = Omit<ObjectRequest, 'module' | 'pin'>;

export function softHsmModule(): string {
  const found = ['/usr/lib', '/usr/lib64', '/usr/local/lib']
    .map((folder) => join(folder, 'softhsm/libsofthsm2.so'))
    .find((path) => existsSync(path));
  if (!found) throw new Error('SoftHSM is not installed: libsofthsm2.so was not found');
  return found;
}

/** A SoftHSM token in a folder of its own. Its objects are reached from another process, as `pkcs11-tool` would. */
export class SoftToken {
  readonly folder: string;
  readonly module: string = softHsmModule();
  readonly conf: string;
  /** What a process needs in its environment to see this token. */
  readonly env: { readonly SOFTHSM2_CONF: string; readonly HSM_LOCK_DIR: string };
  pin: string;

  /** Names a token that `createToken` made earlier. */
  constructor(folder: string, { pin = TOKEN_PIN, lockFolder = folder }: TokenOptions = {}) {
    this.folder = resolve(folder);
    this.conf = join(this.folder, 'softhsm2.conf');
    this.env = { SOFTHSM2_CONF: this.conf, HSM_LOCK_DIR: resolve(lockFolder) };
    this.pin = pin;
  }

  /** Stores secrets by path in the predecessor's layout, replacing whatever each path held. */
  async writePlain(secrets: Record<string, PlainSecret>): Promise<void> {
    const create = Object.entries(secrets).flatMap(([path, secret]) => plainObjects(path, secret));
    await this.reachObjects({ create, destroyPaths: Object.keys(secrets) });
  }

  async deletePlain(...paths: string[]): Promise<void> {
    await this.reachObjects({ destroyPaths: paths });
  }

  /** Adds data objects as they are, even under a label that exists. */
  async writeObjects(objects: readonly TokenObject[]): Promise<void> {
    await this.reachObjects({ create: objects });
  }

  async deleteObjects(...labels: string[]): Promise<void> {
    await this.reachObjects({ destroyLabels: labels });
  }

  readObjects(): Promise<TokenObject[]> {
    return this.reachObjects({ read: true });
  }

  unplug(): Promise<void> {
    return this.#move('tokens', 'unplugged');
  }

  plug(): Promise<void> {
    return this.#move('unplugged', 'tokens');
  }

  async #move(from: string, to: string): Promise<void> {
    for (const name of await readdir(join(this.folder, from))) {
      await rename(join(this.folder, from, name), join(this.folder, to, name));
    }
  }

  protected async reachObjects(changes: ObjectChanges): Promise<TokenObject[]> {
    const child = fork(join(import.meta.dirname, 'object-process.ts'), {
      env: { ...process.env, ...this.env },
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let objects: TokenObject[] | undefined;
    child.on('message', (reply: TokenObject[]) => {
      objects = reply;
      child.disconnect();
    });
    child.send({ ...changes, module: softHsmModule(), pin: this.pin });
    const [complaint] = await Promise.all([text(child.stderr!), once(child, 'exit')]);
    if (!objects) throw new Error(`Could not reach the token in ${this.folder}: ${complaint}`);
    return objects;
  }
}

export interface TokenOptions {
  readonly pin?: string;
  readonly label?: string;
  /** Where the agent and `hsm-token` lock it. By default its own folder. */
  readonly lockFolder?: string;
  /** Copies a SoftHSM token folder, or a folder of them, instead of making a new token. */
  readonly from?: string;
}

/** Makes a token in `folder`. A second call on the same folder adds a second slot. */
export async function createToken(folder: string, options: TokenOptions = {}): Promise<SoftToken> {
  const token = new SoftToken(folder, options);
  const tokens = join(token.folder, 'tokens');
  await mkdir(tokens, { recursive: true });
  await mkdir(join(token.folder, 'unplugged'), { recursive: true });
  await writeFile(token.conf, `directories.tokendir = ${tokens}\nlog.level = ERROR\n`);
  if (options.from) {
    const isOneToken = existsSync(join(options.from, 'token.object'));
    await cp(options.from, isOneToken ? join(tokens, 'token') : tokens, { recursive: true });
  } else {
    const settings = ['--label', options.label ?? 'sandbox', '--pin', token.pin, '--so-pin', TOKEN_SO_PIN];
    await runCommand('softhsm2-util', ['--init-token', '--free', ...settings], {
      env: token.env,
    });
  }
  return token;
}
