import { readdirSync, writeFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { Argument, program } from 'commander';
import { meetsTarget, type Benchmark, type Figure } from './benchmark.ts';

const topics = new Map<string, Benchmark>();
for (const file of readdirSync(import.meta.dirname)) {
  if (!file.endsWith('.ts') || file.endsWith('.test.ts') || file === 'main.ts') continue;
  const { benchmark } = (await import(`./${file}`)) as { benchmark?: Benchmark };
  if (benchmark) topics.set(file.slice(0, -'.ts'.length), benchmark);
}

program
  .name('npm run bench --')
  .addArgument(new Argument('[topic...]', 'what to measure; all by default').choices([...topics.keys()]))
  .option('--json <file>', 'save the figures')
  .option('--check', 'exit 1 if a figure misses its target')
  .parse();
const options = program.opts<{ json?: string; check?: boolean }>();

const number = (value: number) =>
  value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

function formatFigure(figure: Figure): string {
  const { name, value, unit, baseline, target } = figure;
  const against = baseline === undefined ? '' : `baseline ${number(baseline)} (${number(value / baseline)}x)`;
  const bound = target && ('atMost' in target ? number(target.atMost) : `${target.timesBaseline}x`);
  const verdict = bound ? `target ${bound}: ${meetsTarget(figure) ? 'met' : 'MISSED'}` : '';
  return `  ${name.padEnd(80)} ${number(value).padStart(8)} ${unit.padEnd(8)} ${against.padEnd(26)} ${verdict}`.trimEnd();
}

const machine = `${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
console.log(machine);
const figures: (Figure & { topic: string; met: boolean })[] = [];
for (const [topic, benchmark] of topics) {
  if (program.args.length > 0 && !program.args.includes(topic)) continue;
  console.log(`\n${topic}`);
  await benchmark((figure) => {
    figures.push({ topic, ...figure, met: meetsTarget(figure) });
    console.log(formatFigure(figure));
  });
}

if (options.json) writeFileSync(options.json, `${JSON.stringify({ machine, figures }, null, 2)}\n`);
const missed = figures.filter((figure) => !figure.met).length;
console.log(`\n${figures.length} figures, ${missed} missed`);
process.exitCode = options.check && missed > 0 ? 1 : 0;
