import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runCommand } from '@hsm/testkit/run-command';

test('the demo shows a Secret appear and follow a rotation, and leaves nothing behind', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'demo-'));
  try {
    const { stdout } = await runCommand(process.execPath, [join(import.meta.dirname, 'demo.ts')], {
      env: { TMPDIR: folder, NO_COLOR: '1' },
    });

    const [stored, synced, rotated, followed] = stdout.match(/^[A-Za-z0-9]{32}$/gm);
    expect(synced).toBe(stored);
    expect(rotated).not.toBe(stored);
    expect(followed).toBe(rotated);
    expect((await readdir(folder)).filter((name) => name.startsWith('hsm-'))).toEqual([]);
    // With their environments, since only those tie the operator and the agent to this folder.
    const processes = await runCommand('ps', ['axeww']);
    expect(processes.stdout.includes(folder)).toBe(false);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
});
