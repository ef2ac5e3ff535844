import { describeError } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import type { SupervisedDriver } from '../card/supervised-driver.ts';
import type { TokenInfo } from '../card/token-info.ts';

const EMPTY_INTERVAL_MS = 1000;
const INTERVAL_MS = 4000;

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
      onScan();
      await pause(
        this.tokens.some((token) => !token.blank) || this.failure ? INTERVAL_MS : EMPTY_INTERVAL_MS,
        signal,
      );
    }
  }
}
