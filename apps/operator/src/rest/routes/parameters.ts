import * as z from 'zod';

export const pathParameter = z.object({
  path: z.string().describe("The secret's path, with each `/` written as `%2F`."),
});

export const prefix = z.string().optional().describe('Only paths that start with this.');

export const flag = (description: string) => z.stringbool().optional().describe(description);
