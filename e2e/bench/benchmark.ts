export interface Figure {
  name: string;
  value: number;
  unit: string;
  /** What a bare client took for the same job in the same run, in `unit`. */
  baseline?: number;
  /** An upper bound: on the value itself, or on its ratio to the baseline. */
  target?: { atMost: number } | { timesBaseline: number };
}

export type Report = (figure: Figure) => void;

/** A file in this folder that exports one as `benchmark` is a topic of `npm run bench`. */
export type Benchmark = (report: Report) => Promise<void>;

export function meetsTarget({ value, baseline, target }: Figure): boolean {
  if (!target) return true;
  return value <= ('atMost' in target ? target.atMost : target.timesBaseline * (baseline ?? NaN));
}

/** Milliseconds that `work` takes. */
export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The times of `count` runs of `work`, one after another. */
export async function timedRuns(count: number, work: (run: number) => unknown): Promise<number[]> {
  const times: number[] = [];
  for (let run = 0; run < count; run++) times.push(await timed(() => work(run)));
  return times;
}

/** By nearest rank: `percentile(times, 50)` is the median. */
export function percentile(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * rank) / 100) - 1] ?? NaN;
}

export type Pair = Required<Pick<Figure, 'value' | 'baseline'>>;

/** The pair with the median ratio. A shared machine's speed drifts, so a time is held against its neighbour's. */
export function medianPair(pairs: readonly Pair[]): Pair {
  const ratio = ({ value, baseline }: Pair) => value / baseline;
  const median = percentile(pairs.map(ratio), 50);
  return pairs.find((pair) => ratio(pair) === median) ?? { value: NaN, baseline: NaN };
}

/** Runs `work` for 0 to `count - 1`, with `concurrency` under way at a time. */
export async function inParallel(
  count: number,
  work: (index: number) => Promise<unknown>,
  concurrency = 32,
): Promise<void> {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: concurrency }, worker));
}
