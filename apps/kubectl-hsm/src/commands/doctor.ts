import { Failure } from '@hsm/terminal/failure';
import { count, say } from '@hsm/terminal/output';
import { printableLine } from '@hsm/terminal/printable';
import { isStructured, show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import type { Finding } from '../doctor/finding.ts';
import { type CommonOptions, defineCommand } from './define-command.ts';

const TAGS = {
  ok: ['green', 'ok  '],
  skipped: ['yellow', 'skip'],
  warning: ['yellow', 'warn'],
  fault: ['red', 'FAIL'],
} as const;

export function addDoctorCommand(program: Command): void {
  defineCommand(program, {
    name: 'doctor',
    summary: 'Find what is wrong, and say how to fix it',
    details:
      'It checks CRDs, operator, agents, tokens, PIN, mirroring, parentRef and grants, and changes nothing.',
  }).action(doctor);
}

async function doctor(options: CommonOptions): Promise<void> {
  const { examine } = await import('../doctor/examine.ts');
  const findings: Finding[] = [];
  for await (const finding of examine(options)) {
    findings.push(finding);
    if (!isStructured(options.output)) print(finding);
  }
  const faults = findings.filter(({ level }) => level === 'fault').length;
  const scope = findings.some(({ level }) => level === 'skipped') ? ' in what could be checked' : '';
  show(options.output, { faults, findings }, () => faults === 0 && say(`\nNo faults found${scope}.`));
  if (faults > 0)
    throw new Failure('failed', `${count(faults, 'fault')} found. The first often causes the rest.`);
}

function print({ level, check, message, fix }: Finding): void {
  say(`${check}: ${printableLine(message)}`, TAGS[level]);
  if (fix) say(fix.replaceAll(/^/gm, '       '));
}
