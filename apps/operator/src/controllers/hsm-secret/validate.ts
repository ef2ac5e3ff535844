import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { kubernetesKeyProblem } from '@hsm/api/names';
import { objectName } from '@hsm/api/resources/delivery-fields';
import { isLabelValue } from '../../delivery/ownership.ts';
import type { Desired } from '../../delivery/plan.ts';

function isQualifiedName(text: string): boolean {
  const slash = text.indexOf('/');
  const name = text.slice(slash + 1);
  return (
    name !== '' && isLabelValue(name) && (slash < 0 || objectName.safeParse(text.slice(0, slash)).success)
  );
}

export function isLabel([name, value]: readonly [string, string]): boolean {
  return isQualifiedName(name) && isLabelValue(value);
}

function isJsonObject(value: Buffer): boolean {
  try {
    const parsed: unknown = JSON.parse(value.toString());
    return typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed);
  } catch {
    return false;
  }
}

type Check = (data: Desired['data']) => string | undefined;

const needs =
  (key: string, what = '', isValid: (value: Buffer) => boolean = () => true): Check =>
  (data) => {
    const value = data.get(key);
    return value && isValid(value) ? undefined : `the key ${key}${what}`;
  };

const TYPE_CHECKS = new Map<string, Check>([
  ['kubernetes.io/tls', (data) => needs('tls.crt')(data) ?? needs('tls.key')(data)],
  ['kubernetes.io/dockerconfigjson', needs('.dockerconfigjson', ', holding a JSON object', isJsonObject)],
  ['kubernetes.io/dockercfg', needs('.dockercfg', ', holding a JSON object', isJsonObject)],
  ['kubernetes.io/ssh-auth', needs('ssh-privatekey', ', not empty', (value) => value.length > 0)],
  [
    'kubernetes.io/basic-auth',
    (data) => (data.has('username') || data.has('password') ? undefined : 'the key username or password'),
  ],
]);

/**
 * Why Kubernetes would refuse an object, or it must not be written. The API server's own explanation can
 * quote a value, so it is never shown and this one takes its place.
 */
export function problemWith({ kind, name, data, labels, annotations, whole }: Desired): string | undefined {
  const subject = `${kind} ${name}`;
  let size = 0;
  for (const [key, value] of data) {
    const problem = kubernetesKeyProblem(key);
    if (problem) {
      return `${subject} cannot have the key ${JSON.stringify(key)}: ${problem}. Rename it with spec.keys.`;
    }
    if (kind === 'ConfigMap' && /PRIVATE KEY( BLOCK)?-----/.test(value.toString('latin1'))) {
      return `${subject} would expose a private key as ${key}. Publish only keys that are not secret.`;
    }
    size += value.length;
  }
  if (size > MAX_SECRET_BYTES) return `${subject} would hold more than 1 MiB. Deliver fewer keys.`;

  const [label] = Object.entries(labels).find((entry) => !isLabel(entry)) ?? [];
  if (label !== undefined) return `${JSON.stringify(label)} in secretLabels is not a valid label.`;
  const annotation = Object.keys(annotations).find((key) => !isQualifiedName(key.toLowerCase()));
  if (annotation !== undefined) {
    return `${JSON.stringify(annotation)} in secretAnnotations is not a valid annotation name.`;
  }

  const need = whole && TYPE_CHECKS.get(whole.type)?.(data);
  return need && `${subject} of type ${whole.type} needs ${need}. Store it, or change secretType.`;
}
