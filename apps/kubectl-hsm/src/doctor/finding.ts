export interface Finding {
  readonly level: 'ok' | 'skipped' | 'warning' | 'fault';
  readonly check: string;
  readonly message: string;
  /** What to do. It may run over several lines. */
  readonly fix?: string;
}

/** Makes the findings of one check. */
export function findingsOf(check: string) {
  const make =
    (level: Finding['level']) =>
    (message: string, fix?: string): Finding => ({ level, check, message, fix });
  return { ok: make('ok'), skipped: make('skipped'), warning: make('warning'), fault: make('fault') };
}
