// `npm run test:cluster [-- JEST_ARGUMENTS | -- --exec COMMAND...]`. See docs/sandbox.md.
import { resolve } from 'node:path';
import { runCommand } from '@hsm/testkit/run-command';
import { runLocally } from './local/run-locally.ts';
import { runAttached } from './run-attached.ts';

const args = process.argv.slice(2);
const jest = ['env', 'NODE_OPTIONS=--experimental-vm-modules --disable-warning=ExperimentalWarning', 'jest'];
const command =
  args[0] === '--exec' ? args.slice(1) : [...jest, '--config=e2e/cluster/jest.config.js', ...args];

const { HSM_TEST_KUBECONFIG, INIT_CWD = '.' } = process.env;
if (HSM_TEST_KUBECONFIG) {
  const env = { KUBECONFIG: resolve(INIT_CWD, HSM_TEST_KUBECONFIG) };
  const { stdout } = await runCommand('kubectl', ['get', 'crd', '--output=name'], { env });
  if (stdout.includes('.hsm.j5t.io')) {
    throw new Error(
      'This cluster has the operator’s CRDs, and the suite would delete them. Use an empty cluster.',
    );
  }
  process.exitCode = await runAttached(command, env);
} else {
  process.exitCode = await runLocally(command);
}
