// Starts the cluster and runs a command against it. run-locally.ts runs this in new namespaces, whose end is the teardown.
// usage: cluster.ts CGROUP_NAME COMMAND...
import { mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { startControlPlane } from '@hsm/testkit/control-plane/control-plane';
import { ManagedProcess } from '@hsm/testkit/managed-process';
import { runCommand } from '@hsm/testkit/run-command';
import { runAttached } from '../run-attached.ts';
import { findHierarchies } from './cgroups.ts';
import { archiveFolder, cacheFolder, IMAGES } from './images.ts';
import { CONTROL_PLANE_ADDRESS, NODES, wireNetwork } from './network.ts';
import { writeNodeFiles } from './node-files.ts';

const [cgroupName = '', ...command] = process.argv.slice(2);
const dir = join(cacheFolder, 'state');
const logs = join(cacheFolder, 'logs');
for (const folder of [dir, logs]) await mkdir(folder, { recursive: true });
for (const folder of [dir, '/run']) await runCommand('mount', ['-t', 'tmpfs', 'tmpfs', folder]);
await symlink(logs, join(dir, 'logs'));
await wireNetwork();

const plane = await startControlPlane({ dir, clusterAddress: CONTROL_PLANE_ADDRESS });
const hierarchies = await findHierarchies(cgroupName);
const scheduler = new ManagedProcess({
  command: 'kube-scheduler',
  args: [`--kubeconfig=${plane.kubeconfigPath}`, '--leader-elect=false', '--secure-port=0'],
  logFile: join(logs, 'kube-scheduler.log'),
  probe: () => true,
});
await scheduler.start();
await Promise.all(
  NODES.map(async (node) => {
    const folder = join(dir, node.name);
    await writeNodeFiles(folder, node, plane, hierarchies);
    const isReady = ['wait', `node/${node.name}`, '--for=condition=Ready', '--timeout=10s'];
    await new ManagedProcess({
      command: join(import.meta.dirname, 'node.sh'),
      args: [node.name, folder, archiveFolder],
      logFile: join(logs, `${node.name}.log`),
      probe: () => plane.kubectl(isReady),
      startTimeoutMs: 600_000,
    }).start();
  }),
);
console.log(`The cluster is ready. Its logs are in ${logs}`);

process.exit(
  await runAttached(command, {
    KUBECONFIG: plane.kubeconfigPath,
    KUBECACHEDIR: join(dir, 'kubectl-cache'),
    HSM_TEST_OPERATOR_IMAGE: IMAGES.operator,
    HSM_TEST_AGENT_IMAGE: IMAGES.agent,
    HSM_TEST_NODE_LINK: join(import.meta.dirname, 'node-link.sh'),
  }),
);
