// Each test file loads its own copy of this module, and so has a sandbox of its own.
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import type { Kind } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { type Sandbox, type SandboxOptions, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import type { SoftToken } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, expect } from '@jest/globals';

export const ref = { namespace: 'default', name: 'db' };
export let sandbox: Sandbox;
let rotations = 0;
let secretUid: string | undefined;

/** One sandbox for the file, in which the Secret at `ref` follows the token. */
export function startWithSecret(options: SandboxOptions<SoftToken>): void {
  beforeAll(async () => {
    sandbox = await startSandbox(options);
    await sandbox.kube.create(hsmSecrets as Kind<{ spec: object }>, {
      metadata: ref,
      spec: { parentRef: sandbox.parentRef, path: 'default/db', syncInterval: 2 },
    });
    await expectSecretToHold(await rotate());
    secretUid = (await sandbox.kube.get(secrets, ref))?.metadata.uid;
  });
  afterAll(() => sandbox?.stop());
}

/** Writes on the token itself, so it works with every process down. */
export async function rotate(): Promise<string> {
  const password = `password-${++rotations}`;
  await sandbox.nodes[0]?.token.writePlain({ 'default/db': { data: { password } } });
  return password;
}

export async function expectSecretToHold(password: string): Promise<void> {
  await eventually(async () => {
    expect((await sandbox.kube.get(secrets, ref))?.data).toEqual({ password: btoa(password) });
    const resource = await sandbox.kube.get(hsmSecrets, ref);
    expect(resource && readyCondition(resource)?.status).toBe('True');
  });
}

/** The Secret follows the token, and is still the one that was first made. */
export async function expectInStep(): Promise<void> {
  await expectSecretToHold(await rotate());
  expect((await sandbox.kube.get(secrets, ref))?.metadata.uid).toBe(secretUid);
}
