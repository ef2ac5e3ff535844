import type { Client } from '@hsm/api/rest/client';
import type { Caller } from '@hsm/api/rest/device-schemas';
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';

export interface Api {
  readonly caller: Caller;
  readonly client: (device?: string) => Client;
  /** The session has expired, so nothing is asked for until the user signs in again. */
  readonly paused: boolean;
  /** Counts this page's own writes, so that every view reloads after one. */
  readonly revision: number;
  /** Reloads every view and tells the user what was done. */
  readonly changed: (message: string) => void;
  readonly announce: (message: string) => void;
}

export const ApiContext = createContext<Api | undefined>(undefined);

export function useApi(): Api {
  const api = useContext(ApiContext);
  if (!api) throw new Error('No one is signed in');
  return api;
}
