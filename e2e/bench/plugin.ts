import { randomBytes } from 'node:crypto';
import { secrets } from '@hsm/runtime/kube/kinds';
import { createAgeKeys } from '@hsm/testkit/age-keys';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { type Benchmark, type Figure, inParallel, percentile, timedRuns } from './benchmark.ts';

const SECRETS = 1000;
const KEYS = 500;

const randomText = () => randomBytes(12).toString('hex');

/** Each figure is a whole process: start-up, finding the operator, the tunnel and the work. */
export const benchmark: Benchmark = async (report) => {
  await using sandbox = await startSandbox();
  const hsm = pluginOn(sandbox);
  const measure = async (
    name: string,
    runs: number,
    work: (run: number) => unknown,
    more?: Partial<Figure>,
  ) =>
    report({
      name: `Plugin: ${name}`,
      value: percentile(await timedRuns(runs, work), 50),
      unit: 'ms',
      ...more,
    });

  const namespace = await sandbox.createNamespace('bench');
  await inParallel(SECRETS, (index) =>
    sandbox.kube.create(secrets, {
      metadata: { namespace, name: `app-${index}` },
      stringData: { user: randomText(), password: randomText(), host: randomText() },
    }),
  );
  await measure('import 1,000 secrets', 1, () => hsm.run('import --from-namespace bench'), {
    target: { atMost: 10_000 },
  });

  const get = 'get bench/app-7 --key password';
  const kubectlGet = () => sandbox.kubectl(['-n', namespace, 'get', 'secret', 'app-7']);
  const limits = { target: { atMost: 500 }, baseline: percentile(await timedRuns(11, kubectlGet), 50) };
  await measure('get, with a token', 11, () => hsm.run(get), limits);
  const certificate = { user: 'root', groups: ['system:masters'] };
  const withCertificate = pluginOn(sandbox, await sandbox.writeKubeconfig('root', { certificate }));
  await measure('get, with a client certificate', 11, () => withCertificate.run(get), limits);
  await measure('list 1,000 secrets', 5, () => hsm.run('list'));
  await measure('update one key', 5, () => hsm.run('update bench/app-7 --generate password'));

  const { recipient, ...keys } = await createAgeKeys();
  const identity = await hsm.file(keys.identity);
  await measure('back up 1,000 secrets', 3, () => hsm.run(`backup all.age --force -r ${recipient}`));

  const lines = () => Array.from({ length: KEYS }, (_, index) => `KEY_${index}=${randomText()}`).join('\n');
  await measure('store 500 keys', 5, () => hsm.run('create wide --from-env-file -', { input: lines() }));
  await measure('get 500 keys', 5, () => hsm.run('get wide -o json'));
  await measure('store 1 MiB', 3, () =>
    hsm.run('create large --from-file key=-', { input: randomBytes(1024 * 1024) }),
  );
  await measure('get 1 MiB', 5, () => hsm.run('get large --key key --raw'));

  await using rebuilt = await startSandbox();
  const restore = () => hsm.run(`restore all.age -i ${identity} --kubeconfig ${rebuilt.kubeconfigPath}`);
  await measure('restore 1,000 secrets to a new token', 1, restore);
};
