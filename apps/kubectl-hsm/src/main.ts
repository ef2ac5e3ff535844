import { runProgram } from '@hsm/terminal/run-program';
import { explain } from './explain.ts';
import { createProgram } from './program.ts';

await runProgram(createProgram(), explain);
