import { ApiUnreachable } from '@hsm/api/rest/api-error';
import type { ComponentChildren } from 'preact';
import type { Live } from '../session/use-live.ts';
import { Notice } from './notice.tsx';

export function Loading() {
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** Shows live data, and says so whenever it may be out of date. */
export function Loaded<Data>(props: { live: Live<Data>; children: (data: Data) => ComponentChildren }) {
  const { data, error, loadedAt } = props.live;
  const offline = error instanceof ApiUnreachable;
  return (
    <>
      {error && (
        <Notice tone={offline ? 'warn' : 'bad'}>
          {offline && <strong>Offline. </strong>}
          {error.message}
          {loadedAt && ` This is what was known at ${loadedAt.toLocaleTimeString()}.`}
          {offline && ' Retrying.'}
        </Notice>
      )}
      {data === undefined ? !error && <Loading /> : props.children(data)}
    </>
  );
}
