import winston from 'winston';

export type Log = Pick<winston.Logger, 'error' | 'warn' | 'info' | 'debug'>;

/** An error's message and those of its causes. Its other properties are left out, since they can hold values. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const message = error.message || ((error as NodeJS.ErrnoException).code ?? error.name);
  return error.cause === undefined ? message : `${message}: ${describeError(error.cause)}`;
}

/** One JSON object a line on standard output. Pass a fault as `{ error }`. */
export function createLog(level: string): Log & { level: string } {
  const flattenError = winston.format((info) =>
    info.error === undefined ? info : Object.assign(info, { error: describeError(info.error) }),
  );
  const dropAboveLevel = winston.format((info) => logger.isLevelEnabled(info.level) && info);
  const logger: winston.Logger = winston.createLogger({
    level,
    format: winston.format.combine(
      dropAboveLevel(),
      flattenError(),
      winston.format.timestamp(),
      winston.format.json(),
    ),
    transports: [new winston.transports.Console()],
  });
  return logger;
}

export const silentLog: Log = winston.createLogger({ silent: true });
