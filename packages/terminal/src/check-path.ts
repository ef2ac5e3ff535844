import { pathProblem } from '@hsm/api/names';
import { Failure } from './failure.ts';

/** For paths about to be created. Other tools may have stored odd ones, which can still be read and updated. */
export function checkPath(path: string): void {
  const problem = pathProblem(path);
  if (problem) throw new Failure('usage', `That is not a path: ${problem}.`);
}
