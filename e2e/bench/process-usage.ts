import { existsSync, readdirSync, readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;
const read = (pid: number | undefined, file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8');

const statusMiB = (pid: number | undefined, field: string) =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(read(pid, 'status'))?.[1]) / 1024;

export function residentMiB(pid: number | undefined): number {
  return statusMiB(pid, 'VmRSS');
}

export function peakMiB(pid: number | undefined): number {
  return statusMiB(pid, 'VmHWM');
}

/** Of a process and its children. They all map the one Node binary, so it counts once, as in a cgroup. */
export function familyMiB(pid: number | undefined): number {
  return statusMiB(pid, 'RssFile') + total(family(pid), (member) => statusMiB(member, 'RssAnon'));
}

export function cpuSeconds(pid: number | undefined): number {
  const [user, system] = read(pid, 'stat').split(') ')[1]?.split(' ').slice(11, 13) ?? [];
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

export function openFiles(pid: number | undefined): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** A process and its children. */
export function family(pid: number | undefined): number[] {
  return `${pid} ${read(pid, `task/${pid}/children`)}`.trim().split(' ').map(Number);
}

/** A process that has just ended counts as nothing. */
export function total(pids: number[], measure: (pid: number) => number): number {
  return pids.reduce((sum, pid) => sum + ((existsSync(`/proc/${pid}`) && measure(pid)) || 0), 0);
}
