import { describeError } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import type { SupervisedDriver } from '../card/supervised-driver.ts';
import type { TokenInfo } from '../card/token-info.ts';

/** With the time to open it, a new token is reported within 5 s. */
const INTERVAL_MS = 3000;
const EMPTY_INTERVAL_MS = 1000;

/** Lists the tokens of a module that is not found through USB. It has its own process, since listing ends every session. */
export class ModuleScanner {
  /** Unset until the first scan has ended. */
  tokens: TokenInfo[] | undefined;
  failure: string | undefined;
  readonly #driver: SupervisedDriver;
  readonly #stopping = new AbortController();

  constructor(driver: SupervisedDriver, onScan: () => void) {
    this.#driver = driver;
    void this.#run(onScan);
  }

  close(): Promise<void> {
    this.#stopping.abort();
    return this.#driver.close();
  }

  async #run(onScan: () => void): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      try {
        this.tokens = await this.#driver.call('listTokens');
        this.failure = undefined;
      } catch (error) {
        this.tokens = [];
        this.failure = describeError(error);
      }
      const isEmpty = !this.failure && this.tokens.every((token) => token.blank);
      onScan();
      await pause(isEmpty ? EMPTY_INTERVAL_MS : INTERVAL_MS, signal);
    }
  }
}
