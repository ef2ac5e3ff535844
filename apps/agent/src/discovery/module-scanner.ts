import { describeError } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import type { SupervisedDriver } from '../card/supervised-driver.ts';
import type { TokenInfo } from '../card/token-info.ts';

const TICK_MS = 1000;
const MIN_INTERVAL_MS = 3000;
const MAX_INTERVAL_MS = 30_000;
/** SoftHSM opens every object to list a token, so a large one is listed less often. */
const REST_PER_SCAN = 300;

/** Lists the tokens of a module that is not found through USB. It has its own process, since listing ends every session. */
export class ModuleScanner {
  /** Unset until the first scan has ended. */
  tokens: TokenInfo[] | undefined;
  failure: string | undefined;
  readonly #driver: SupervisedDriver;
  readonly #stopping = new AbortController();
  #dueAt = 0;
  #lastScanMs = 0;

  constructor(driver: SupervisedDriver, onScan: () => void) {
    this.#driver = driver;
    void this.#run(onScan);
  }

  scanSoon(): void {
    this.#dueAt = 0;
  }

  close(): Promise<void> {
    this.#stopping.abort();
    return this.#driver.close();
  }

  async #run(onScan: () => void): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      if (performance.now() >= this.#dueAt) await this.#scan().then(onScan);
      await pause(TICK_MS, signal);
    }
  }

  async #scan(): Promise<void> {
    const started = performance.now();
    try {
      this.tokens = await this.#driver.call('listTokens');
      this.failure = undefined;
    } catch (error) {
      this.tokens = [];
      this.failure = describeError(error);
    }
    const scanMs = performance.now() - started;
    // The quicker of two, since one slow scan may only show a busy machine.
    const restMs = REST_PER_SCAN * Math.min(scanMs, this.#lastScanMs);
    this.#lastScanMs = scanMs;
    const isEmpty = !this.failure && this.tokens.every((token) => token.blank);
    this.#dueAt = isEmpty
      ? 0
      : performance.now() + Math.min(Math.max(restMs, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
  }
}
