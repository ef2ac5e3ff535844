import { runCommand } from '@hsm/testkit/run-command';

export const CONTROL_PLANE_ADDRESS = '10.200.0.1';
export const POD_NETWORK = '10.244.0.0/16';

export const NODES = [1, 2].map((number) => ({
  name: `node-${number}`,
  address: `10.200.0.${10 + number}`,
  podNetwork: `10.244.${number}.0/24`,
}));

export type ClusterNode = (typeof NODES)[number];

const ip = (flags: string[], commands: string[]) =>
  runCommand('ip', [...flags, '-batch', '-'], { input: `${commands.join('\n')}\n` });

/** Joins a network namespace for each node to a bridge in ours. Each node's link bears its name. */
export async function wireNetwork(): Promise<void> {
  const { stdout: links } = await runCommand('ip', ['-json', 'route', 'show', 'table', 'all']);
  if (links.trim() !== '[]') throw new Error('The cluster must start in an empty network namespace');

  const routeTo = ({ podNetwork, address }: ClusterNode) => `route add ${podNetwork} via ${address}`;
  await ip(
    [],
    [
      'link set lo up',
      'link add cluster up type bridge',
      `address add ${CONTROL_PLANE_ADDRESS}/24 dev cluster`,
    ],
  );
  for (const node of NODES) {
    const { name, address } = node;
    await ip(
      [],
      [
        `netns add ${name}`,
        `link add ${name} master cluster up type veth peer eth0 netns ${name}`,
        routeTo(node),
      ],
    );
    await ip(
      ['-netns', name],
      [
        'link set lo up',
        'link set eth0 up',
        `address add ${address}/24 dev eth0`,
        `route add default via ${CONTROL_PLANE_ADDRESS}`,
        ...NODES.filter((other) => other !== node).map(routeTo),
      ],
    );
  }
}
