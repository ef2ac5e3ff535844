import { TestEnvironment } from 'jest-environment-node';

/** Shares Node's own constructors with tests, so that `instanceof` holds for what Node throws and returns. */
export default class SharedGlobalsEnvironment extends TestEnvironment {
  override async setup(): Promise<void> {
    await super.setup();
    Object.assign(this.global, { Error, Uint8Array, ArrayBuffer });
  }
}
