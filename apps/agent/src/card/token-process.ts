// The child process in which a PKCS#11 module may block or crash.
import { Driver, errorCode } from './driver.ts';

interface DriverRequest {
  readonly method: keyof Driver;
  readonly parameters: unknown[];
}

export type DriverReply = { readonly result: unknown } | { readonly code: string };

const driver = new Driver();

function serve({ method, parameters }: DriverRequest): DriverReply {
  try {
    return { result: Reflect.apply(driver[method], driver, parameters) };
  } catch (error) {
    // Only a code leaves this process, since a message could quote an argument.
    return { code: errorCode(error) ?? (method === 'load' ? 'MODULE_NOT_LOADED' : 'MODULE_FAILED') };
  }
}

process.on('message', (request: DriverRequest) => process.send?.(serve(request), () => {}));
process.on('disconnect', () => driver.finalize());
// A signal to the whole process group must not cut a call. This process ends when its parent lets go of it.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {});
