import { FileError } from './entries.ts';

/** Walks through a text with sticky patterns, counting lines. */
export class Scanner {
  line = 1;
  readonly #text: string;
  #offset = 0;

  constructor(text: string) {
    this.#text = text;
  }

  get done(): boolean {
    return this.#offset >= this.#text.length;
  }

  /** Consumes and returns what `pattern` matches here. */
  take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#offset;
    const match = pattern.exec(this.#text)?.[0];
    if (match === undefined) return undefined;
    this.#offset += match.length;
    for (const character of match) if (character === '\n') this.line++;
    return match;
  }

  expect(pattern: RegExp, problem: string, line = this.line): string {
    const match = this.take(pattern);
    if (match === undefined) throw new FileError(problem, line);
    return match;
  }
}
