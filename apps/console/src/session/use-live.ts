import { hasCode } from '@hsm/api/rest/api-error';
import { useEffect, useState } from 'preact/hooks';
import { useApi } from './use-api.ts';

const INTERVAL_MS = 3000;

export interface Live<Data> {
  /** The last good answer. It stays, with the forms built on it, through any failure but a lost right. */
  readonly data?: Data;
  readonly loadedAt?: Date;
  readonly error?: Error;
}

/**
 * Loads now, after each write, and every few seconds while the page is in view.
 * Data that depends on a `version` alone is not asked for again until that changes.
 */
export function useLive<Data>(load: () => Promise<Data>, version?: string): Live<Data> {
  const { paused, revision } = useApi();
  const [live, setLive] = useState<Live<Data>>({});

  useEffect(() => {
    if (paused) return undefined;
    let stopped = false;
    let timer: number | undefined;
    async function refresh() {
      const update = await load().then(
        (data) => ({ data, loadedAt: new Date(), error: undefined }),
        (error: Error) =>
          hasCode(error, 'forbidden') ? { error, data: undefined, loadedAt: undefined } : { error },
      );
      if (stopped) return;
      setLive((last) => ({ ...last, ...update }));
      if (version !== undefined && !update.error) return;
      // A hidden page gets no animation frames, so it asks nothing until it is shown again.
      timer = setTimeout(() => requestAnimationFrame(() => stopped || void refresh()), INTERVAL_MS);
    }
    void refresh();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [paused, revision, version]);

  return live;
}
