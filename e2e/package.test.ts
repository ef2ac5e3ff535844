import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { secrets } from '@hsm/runtime/kube/kinds';
import { builtPrograms, type Programs, repositoryRoot } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, expect, test } from '@jest/globals';

const INSTALL_TIMEOUT_MS = 900_000;
const scratch = mkdtempSync(join(tmpdir(), 'hsm-package-'));
afterAll(() => rmSync(scratch, { recursive: true }));

/** With nothing of the checkout on the PATH, and building the binding against the headers that came with Node. */
function npm(args: string[], cwd: string) {
  const bin = dirname(process.execPath);
  const env = { PATH: `${bin}:/usr/bin:/bin`, npm_config_nodedir: dirname(bin), NODE_OPTIONS: '' };
  const quiet = ['--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error'];
  return runCommand('npm', [...args, ...quiet], { cwd, env, timeoutMs: INSTALL_TIMEOUT_MS });
}

async function installFromTarball(): Promise<string> {
  // Already built. Building again would rewrite the programs under other tests.
  const { stdout } = await npm(['pack', '--ignore-scripts', `--pack-destination=${scratch}`], repositoryRoot);
  const project = join(scratch, 'project');
  mkdirSync(project);
  await npm(['install', '--prefix=.', join(scratch, stdout.trim())], project);
  return join(project, 'node_modules/.bin');
}

/** From a repository of the working tree, so that uncommitted changes are tested too. */
async function installFromGit(): Promise<string> {
  const repository = join(scratch, 'repository');
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  for (const file of (await runCommand('git', listing, { cwd: repositoryRoot })).stdout.split('\0')) {
    const source = join(repositoryRoot, file);
    if (file && existsSync(source))
      cpSync(source, join(repository, file), { verbatimSymlinks: true, recursive: true });
  }
  const identity = [
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.invalid',
    '-c',
    'commit.gpgsign=false',
  ];
  for (const step of [['init'], ['add', '.'], ['commit', '--message=test']]) {
    await runCommand('git', [...identity, ...step], { cwd: repository });
  }
  await npm(
    ['install', '--global', `--prefix=${join(scratch, 'global')}`, `git+file://${repository}`],
    scratch,
  );
  return join(scratch, 'global/bin');
}

test.each([
  ['a tarball, into a project', installFromTarball],
  ['a git URL, globally', installFromGit],
])(
  'the commands installed from %s sync a Secret',
  async (_, install) => {
    const bin = await install();
    const programs = Object.fromEntries(
      Object.keys(builtPrograms).map((name) => [name, join(bin, name)]),
    ) as Programs;

    await using sandbox = await startSandbox({
      programs,
      prepare: ({ env, module, pin }) =>
        runCommand(programs['hsm-token'], ['put', 'default/db', '--from-literal=user=offline'], {
          env: { ...env, HSM_MODULE: module, HSM_PIN: pin },
        }),
    });
    await runCommand(
      programs['kubectl-hsm'],
      ['update', 'default/db', '--from-literal=password=online', '--sync=default'],
      {
        env: { KUBECONFIG: sandbox.kubeconfigPath },
      },
    );

    const secret = await sandbox.kube.get(secrets, { namespace: 'default', name: 'db' });
    expect(secret?.data).toEqual({ user: btoa('offline'), password: btoa('online') });
    expect((await fetch(`${sandbox.operators[0]?.apiUrl}/web/`)).status).toBe(200);
  },
  INSTALL_TIMEOUT_MS,
);
