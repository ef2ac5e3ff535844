import { pathProblem } from '@hsm/api/names';
import { Failure } from './failure.ts';

/** For paths about to be written. Other tools may have stored odd ones, which can still be read. */
export function checkPath(path: string): void {
  const problem = pathProblem(path);
  if (problem) throw new Failure('usage', `That is not a path: ${problem}.`);
}
