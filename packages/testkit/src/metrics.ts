/** An operator, or a node's agent. */
type Source = { metricsUrl: string };

export async function readMetrics({ metricsUrl }: Source): Promise<string> {
  return (await fetch(metricsUrl)).text();
}

/** The sum of the samples whose line matches. With none it throws, so that a misspelt name cannot pass for 0. */
export async function metricTotal(source: Source, pattern: RegExp): Promise<number> {
  const lines = (await readMetrics(source)).split('\n');
  const samples = lines.filter((line) => !line.startsWith('#') && pattern.test(line));
  if (samples.length === 0) throw new Error(`No metric matches ${String(pattern)}`);
  return samples.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
