import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ControlPlane } from '@hsm/testkit/control-plane/control-plane';
import type { Hierarchy } from './cgroups.ts';
import { IMAGES } from './images.ts';
import { type ClusterNode, POD_NETWORK } from './network.ts';

/**
 * Writes what node.sh reads. Nothing here asks to lower an OOM score or raise a limit, since root in a
 * CI container may do neither.
 */
export async function writeNodeFiles(
  folder: string,
  node: ClusterNode,
  plane: ControlPlane,
  hierarchies: Hierarchy[],
): Promise<void> {
  const files = {
    address: node.address,
    'ca.crt': plane.certificate.cert,
    kubeconfig: await readFile(plane.kubeconfigPath, 'utf8'),
    cgroups: hierarchies
      .map(({ mountPoint, type, options, path }) => `${mountPoint} ${type} ${options} ${path}/${node.name}\n`)
      .join(''),
    'containerd.toml': `
      version = 2
      disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "${IMAGES.pause}"
      restrict_oom_score_adj = true
      disable_apparmor = true
      cni = { bin_dir = "/usr/lib/cni", conf_dir = "${folder}/cni" }`,
    'cni/pods.conflist': {
      cniVersion: '1.0.0',
      name: 'pods',
      plugins: [
        {
          type: 'bridge',
          isDefaultGateway: true,
          hairpinMode: true,
          ipam: { type: 'host-local', subnet: node.podNetwork },
        },
      ],
    },
    'kubelet.json': {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      authentication: { x509: { clientCAFile: join(folder, 'ca.crt') } },
      authorization: { mode: 'AlwaysAllow' },
      failCgroupV1: false,
      failSwapOn: false,
      oomScoreAdj: 0,
      maxOpenFiles: 10_000,
      resolvConf: '',
      volumePluginDir: '/var/lib/kubelet/volume-plugins',
      // An image that was collected could not be pulled again.
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' },
      nodeStatusUpdateFrequency: '2s',
    },
    'kube-proxy.json': {
      apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
      kind: 'KubeProxyConfiguration',
      clientConnection: { kubeconfig: join(folder, 'kubeconfig') },
      mode: 'nftables',
      clusterCIDR: POD_NETWORK,
      oomScoreAdj: 0,
      // Zeroes leave the machine's own settings alone.
      conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
    },
  };
  await mkdir(join(folder, 'cni'), { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
}
