const MAX_ITEMS = 500;
const MAX_BYTES = 2 * 1024 * 1024;

/** Splits work into calls that fit a gRPC message and do not hold a token for long. */
export function* batches<T>(items: Iterable<T>, sizeOf: (item: T) => number): Generator<T[]> {
  let batch: T[] = [];
  let bytes = 0;
  for (const item of items) {
    if (batch.length === MAX_ITEMS || (batch.length > 0 && bytes + sizeOf(item) > MAX_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += sizeOf(item);
  }
  if (batch.length > 0) yield batch;
}
