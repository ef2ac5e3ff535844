import { parsePageLabel } from './sealed/page-label.ts';
import type { StoredObject } from './stored-object.ts';

/**
 * The pages that a token should have. Nothing on the token lists them, so only a process that saw a page
 * can tell that it has gone. One roll serves for as long as no other writer can have had the token.
 */
export class PageRoll {
  readonly #labels = new Set<string>();

  /** Enrols the pages among `objects`, and gives the labels of the enrolled ones that are missing. */
  call(objects: readonly StoredObject[], keyTag: string | undefined): string[] {
    const present = new Set<string>();
    const replaced = new Set<string>();
    for (const object of objects) {
      present.add(object.label);
      if (object.kind === 'page' || object.kind === 'damaged-page') this.#labels.add(object.label);
      if (object.kind === 'page') for (const id of object.page.replaces) replaced.add(id.toString('hex'));
    }
    for (const label of this.#labels.difference(present)) {
      const page = parsePageLabel(label);
      // With another key it is another token, or one that was initialised again.
      if (page?.kind !== 'page' || page.keyTag !== keyTag || replaced.has(page.id)) this.strikeOff(label);
    }
    return [...this.#labels.difference(present)];
  }

  strikeOff(label: string): void {
    this.#labels.delete(label);
  }
}
