import { ApiUnreachable } from '@hsm/api/rest/api-error';
import type { ComponentChildren } from 'preact';

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </div>
  );
}

export function Failure({ error }: { error: Error | undefined }) {
  if (!error) return null;
  return (
    <Notice tone="bad">
      {error.message}
      {error instanceof ApiUnreachable && ' Check the connection, then try again.'}
    </Notice>
  );
}
