import { printableLine } from './printable.ts';

const FRAMES = ['|', '/', '-', '\\'];
const FRAME_MS = 150;
const ERASE_LINE = '\r\u001B[K';

let drawn = false;

export function eraseProgress(): void {
  if (drawn) process.stderr.write(ERASE_LINE);
  drawn = false;
}

export type Report = (detail: string) => void;

/** Shows a spinner on a terminal while `work` runs. Quick work shows nothing. */
export async function withProgress<Result>(
  label: string,
  work: (report: Report) => Promise<Result>,
): Promise<Result> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return work(() => {});
  let text = label;
  let frame = 0;
  const started = performance.now();
  const timer = setInterval(() => {
    const seconds = Math.floor((performance.now() - started) / 1000);
    const line = printableLine(
      `${FRAMES[frame++ % FRAMES.length]} ${text}${seconds > 1 ? ` (${seconds} s)` : ''}`,
    );
    // A line that wraps could not be erased.
    process.stderr.write(ERASE_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
    drawn = true;
  }, FRAME_MS);
  try {
    return await work((detail) => (text = `${label}: ${detail}`));
  } finally {
    clearInterval(timer);
    eraseProgress();
  }
}
