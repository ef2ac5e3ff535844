import { randomUUID } from 'node:crypto';
import { TOKEN_PIN, TOKEN_SO_PIN } from '@hsm/testkit/tokens/soft-token';

function imageFrom(variable: string) {
  const reference = process.env[variable];
  const [, repository, tag] = reference?.match(/^(.+):([^:/]+)$/) ?? [];
  if (!reference || !tag) throw new Error(`Set ${variable} to an image with a tag that the cluster can run`);
  return { reference, values: { repository, tag } };
}

export const operatorImage = imageFrom('HSM_TEST_OPERATOR_IMAGE');
export const agentImage = imageFrom('HSM_TEST_AGENT_IMAGE');

export const DEVICE = 'soft';
export const PIN_SECRET = { name: 'hsm-pin', key: 'pin' };
export const TOKEN_NODE_LABEL = 'hsm.j5t.io/enabled';
export const SOFTHSM_MODULE = '/usr/lib/softhsm/libsofthsm2.so';

export const DEVICE_SPEC = {
  deviceType: 'Generic',
  pkcs11: { libraryPath: SOFTHSM_MODULE, pinSecret: PIN_SECRET },
};

/**
 * The agent's values for a SoftHSM token that stays on its node while pods come and go, as a USB token does.
 * `fill` is a shell command that runs once on each new token. Each call means new tokens.
 */
export function softTokenValues(fill = 'true') {
  const extraEnv = [{ name: 'SOFTHSM2_CONF', value: '/token/softhsm2.conf' }];
  const extraVolumeMounts = [{ name: 'token', mountPath: '/token' }];
  const script = `
    [ ! -e /token/ready ] || exit 0
    rm -rf /token/*; mkdir /token/tokens
    echo 'directories.tokendir = /token/tokens' >$SOFTHSM2_CONF
    softhsm2-util --init-token --free --label test --pin ${TOKEN_PIN} --so-pin ${TOKEN_SO_PIN}
    ${fill}
    chown -R 65532:65532 /token; touch /token/ready`;
  return {
    extraEnv,
    extraVolumeMounts,
    extraVolumes: [
      { name: 'token', hostPath: { path: `/run/hsm-test/${randomUUID()}`, type: 'DirectoryOrCreate' } },
    ],
    initContainers: [
      {
        name: 'token',
        image: agentImage.reference,
        command: ['sh', '-ec', script],
        env: extraEnv,
        volumeMounts: extraVolumeMounts,
        securityContext: { runAsNonRoot: false, runAsUser: 0 },
      },
    ],
  };
}

/** Two operator replicas, and mirrored tokens whose `{namespace}/*` every namespace may read. */
export function mirroredValues() {
  const access = [{ paths: ['{namespace}/*'], namespaceSelector: {} }];
  return {
    image: operatorImage.values,
    agentImage: agentImage.values,
    controllerManager: { replicas: 2 },
    agent: softTokenValues(),
    hsmdevice: {
      enabled: true,
      devices: [{ name: DEVICE, ...DEVICE_SPEC, mirroring: { policy: 'Active' }, access }],
    },
  };
}
