const DEFAULT_SECONDS = 30;
const MIN_SECONDS = 2;

/** The shortest rescan interval that anyone wants. Requesters are many, and distinct intervals few. */
export class RescanWishes {
  readonly #wishes = new Map<string, number>();
  readonly #counts = new Map<number, number>();

  get seconds(): number {
    if (this.#counts.size === 0) return DEFAULT_SECONDS;
    return Math.max(MIN_SECONDS, Math.ceil(Math.min(...this.#counts.keys())));
  }

  /** Returns whether `seconds` changed. */
  set(requester: string, seconds: number | undefined): boolean {
    const earlier = this.#wishes.get(requester);
    if (earlier === seconds) return false;
    const before = this.seconds;
    if (earlier !== undefined) this.#count(earlier, -1);
    if (seconds === undefined) {
      this.#wishes.delete(requester);
    } else {
      this.#wishes.set(requester, seconds);
      this.#count(seconds, 1);
    }
    return this.seconds !== before;
  }

  #count(seconds: number, step: number): void {
    const count = (this.#counts.get(seconds) ?? 0) + step;
    if (count > 0) this.#counts.set(seconds, count);
    else this.#counts.delete(seconds);
  }
}
