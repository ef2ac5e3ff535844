import pLimit from 'p-limit';
import type { Desired } from './plan.ts';

const LARGE_BYTES = 64 * 1024;
const largeWrites = pLimit(4);

/** A write holds some ten copies of its data until it is answered, so large ones take turns. Others never wait. */
export function withinMemory<T>(
  objects: readonly Pick<Desired, 'data'>[],
  write: () => Promise<T>,
): Promise<T> {
  const bytes = objects
    .flatMap(({ data }) => [...data.values()])
    .reduce((sum, { length }) => sum + length, 0);
  return bytes > LARGE_BYTES ? largeWrites(write) : write();
}
