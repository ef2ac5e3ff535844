import type { Written } from '@hsm/api/rest/secret-schemas';
import { count } from '../wording.ts';

export function savedMessage(verb: string, { path, tokens, missed }: Written): string {
  const pending = missed.length > 0 ? `; not yet on ${missed.map(({ token }) => token).join(', ')}` : '';
  return `${verb} ${path} on ${count(tokens.length, 'token')}${pending}`;
}
