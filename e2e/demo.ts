// Stores a secret on a software token, rotates it, and shows the Kubernetes Secret follow. `npm run demo`
import { styleText } from 'node:util';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import type { Runner } from '@hsm/testkit/run-command';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';

// The demo is short, so Ctrl+C lets the current step end and then cleans up.
const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interruption.abort());
// As with `npm run demo | head`.
process.stdout.on('error', () => interruption.abort());

function heading(text: string): void {
  interruption.signal.throwIfAborted();
  console.log(`\n${styleText('bold', text)}`);
}

async function run(program: string, runner: Runner, line: string): Promise<string> {
  const typed = line.replace(/\S*\|\S*/, "'$&'");
  console.log(styleText('cyan', `$ ${program} ${typed}`));
  const { stdout } = await runner(line.split(' '));
  console.log(stdout.trimEnd());
  return stdout.trimEnd();
}

async function demo(): Promise<void> {
  heading('Starting a Kubernetes API server, a SoftHSM token, the agent and the operator');
  await using sandbox = await startSandbox();
  const hsm = (line: string) => run('kubectl hsm', sandbox.hsm, line);
  const kubectl = (line: string) => run('kubectl', sandbox.kubectl, line);
  const namespace = await sandbox.createNamespace('orders');
  const showPassword = async () => {
    const stored = await hsm('get orders/db --key password');
    await eventually(async () => {
      const secret = await sandbox.kube.get(secrets, { namespace, name: 'db' });
      return secret?.data?.password === btoa(stored);
    });
    console.log('The Secret holds the same:');
    await kubectl('-n orders get secret db -o go-template={{.data.password|base64decode}}');
  };
  await hsm('devices');

  heading('1. Store a secret on the token, and sync it to the namespace "orders"');
  await hsm('create orders/db --from-literal user=app --generate password --sync orders');

  heading('2. The Secret is there');
  await kubectl('-n orders get hsmsecret,secret');
  await showPassword();

  heading('3. Rotate the password on the token, and the Secret follows');
  await hsm('update orders/db --generate password');
  await showPassword();

  heading('Stopping everything');
}

try {
  await demo();
  console.log('Done. For a sandbox that keeps running: npm run sandbox -- up');
} catch (error) {
  if (!interruption.signal.aborted) throw error;
  process.exitCode = 130;
}
