import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { repositoryRoot } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';
import { afterAll, expect, test } from '@jest/globals';

const { version } = JSON.parse(readFileSync(join(repositoryRoot, 'package.json'), 'utf8'));
const script = join(import.meta.dirname, 'package-release');
const folder = mkdtempSync(join(tmpdir(), 'hsm-release-'));
afterAll(() => rmSync(folder, { recursive: true }));

test('a release has a whole chart and manifest that name its images, and a plugin that runs alone', async () => {
  await runCommand(script, [version, 'registry.example/team', folder]);

  const chart = join(folder, `hsm-secrets-operator-chart-${version}.tgz`);
  const { stdout: rendered } = await runCommand('helm', ['template', chart, '--include-crds']);
  for (const manifest of [rendered, readFileSync(join(folder, 'install.yaml'), 'utf8')]) {
    expect(new Set(manifest.match(/[\w./]+\/hsm-secrets-\w+:[\d.]+/g))).toEqual(
      new Set(['operator', 'agent'].map((name) => `registry.example/team/hsm-secrets-${name}:${version}`)),
    );
    expect(manifest).toContain('name: hsmsecrets.hsm.j5t.io');
    expect(manifest).toContain('hsm-secrets-operator-viewer');
  }
  expect((await runCommand(join(folder, 'kubectl-hsm'), ['--help'])).stdout).toContain('doctor');
  await runCommand('sha256sum', ['--check', 'SHA256SUMS'], { cwd: folder });
});

test('a tag that disagrees with the declared version is refused', async () => {
  await expect(runCommand(script, ['99.0.0', 'registry.example', folder])).rejects.toThrow('must say 99.0.0');
});

test('the workflows pass actionlint', async () => {
  expect(await runCommand('actionlint', [], { cwd: repositoryRoot, allowFailure: true })).toMatchObject({
    code: 0,
    stdout: '',
  });
});
