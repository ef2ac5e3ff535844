import { useEffect, useState } from 'preact/hooks';

export interface SecretAddress {
  readonly path: string;
  readonly device: string | undefined;
}

export type Route =
  | { readonly page: 'overview' }
  | { readonly page: 'secrets'; readonly secret: SecretAddress | undefined };

export const OVERVIEW_LINK = '#/';
export const SECRETS_LINK = '#/secrets';

export function secretLink({ path, device = '' }: SecretAddress): string {
  return `${SECRETS_LINK}?${new URLSearchParams({ path, device }).toString()}`;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);

  const [page, query] = hash.split('?');
  if (page !== SECRETS_LINK) return { page: 'overview' };
  const parameters = new URLSearchParams(query);
  const path = parameters.get('path');
  return {
    page: 'secrets',
    secret: path ? { path, device: parameters.get('device') || undefined } : undefined,
  };
}
