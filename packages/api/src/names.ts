import { MAX_PATH_LENGTH } from './limits.ts';

export const MAX_KEY_LENGTH = 253;

// A dot can start a segment only when something other than a dot follows, which rules out `.` and `..`.
const SEGMENT = String.raw`\.*[A-Za-z0-9_-][A-Za-z0-9._-]*`;

/** Has no lookahead, so it also works in a CRD schema. */
export const PATH_PATTERN = new RegExp(`^${SEGMENT}(/${SEGMENT})*$`);

/** What Kubernetes allows as a key of a Secret or ConfigMap. Has no lookahead. */
export const KUBERNETES_KEY_PATTERN = /^\.?[A-Za-z0-9_-][A-Za-z0-9._-]*$/;

// No message quotes its input: a value typed in the wrong place must not reach a log.

/** Why `path` cannot name a secret, or undefined when it can. */
export function pathProblem(path: string): string | undefined {
  if (path.length > MAX_PATH_LENGTH) return `a path has at most ${MAX_PATH_LENGTH} characters`;
  if (PATH_PATTERN.test(path)) return undefined;
  return 'a path is one or more names joined by "/", each made of letters, digits, "-", "_" and ".", and not of dots alone';
}

/**
 * Why a token cannot store `key`, or undefined when it can. Wider than the Kubernetes rule,
 * so that keys written by other tools can be backed up and restored.
 */
export function keyProblem(key: string): string | undefined {
  if (key === '') return 'a key cannot be empty';
  if (key.length > MAX_KEY_LENGTH) return `a key has at most ${MAX_KEY_LENGTH} characters`;
  return /[/\p{Cc}\p{Cf}\p{Cs}]/u.test(key) ? 'a key cannot hold "/" or invisible characters' : undefined;
}

/** Why a Secret or ConfigMap cannot have `key`, or undefined when it can. */
export function kubernetesKeyProblem(key: string): string | undefined {
  if (key.length <= MAX_KEY_LENGTH && KUBERNETES_KEY_PATTERN.test(key)) return undefined;
  return `a key of a Kubernetes Secret is 1 to ${MAX_KEY_LENGTH} letters, digits, "-", "_" and ".", is not "." and does not start with ".."`;
}
