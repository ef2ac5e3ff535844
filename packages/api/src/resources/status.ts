import * as z from 'zod';
import type { PrinterColumn } from './kind.ts';

const condition = z.object({
  type: z.string().describe('Ready, Reconciling, Stalled, or a condition particular to the kind.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether the condition holds.'),
  reason: z.string().describe('The cause, as one PascalCase word.'),
  message: z.string().describe('What is wrong and what to do about it.'),
  lastTransitionTime: z.string().meta({ format: 'date-time' }).describe('When `status` last changed.'),
  observedGeneration: z.int().optional().describe('The generation that the condition speaks of.'),
});

export type Condition = z.output<typeof condition>;

export const conditions = z
  .array(condition)
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] })
  .describe('The state of the resource. Ready is the summary.');

/** Spread into every status: `z.object({ ...statusFields, ... }).prefault({})`. */
export const statusFields = {
  // Without the default, Flux takes a resource that nobody has looked at for healthy.
  observedGeneration: z.int().default(-1).describe('The last generation that converged or stalled.'),
  conditions: conditions.optional(),
};

const ready = '.status.conditions[?(@.type=="Ready")]';

export const readyColumns: PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: `${ready}.status` },
  { name: 'Reason', type: 'string', jsonPath: `${ready}.reason` },
  { name: 'Message', type: 'string', jsonPath: `${ready}.message`, priority: 1 },
];
