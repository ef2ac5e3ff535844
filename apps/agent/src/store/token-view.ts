import type { Card, CardProfile } from '../card/card.ts';
import { readContents, type Contents } from './contents.ts';
import { Inventory } from './inventory.ts';
import { KEY_OBJECTS } from './sealed/token-key.ts';
import { budgetFor, isLimited, type Budget } from './write/budget.ts';
import { layoutOf, type Layout } from './write/layout.ts';
import { survey, type Survey } from './write/survey.ts';

/** An inventory and what follows from it, each worked out once for each change. */
export class TokenView {
  readonly inventory: Inventory;
  readonly profile: CardProfile;
  readonly budget: Budget;
  readonly #card: Card;
  #otherObjects = 0;
  #contents: Contents | undefined;
  #survey: Survey | undefined;

  constructor(card: Card) {
    this.#card = card;
    this.inventory = new Inventory(card);
    this.profile = card.profile;
    this.budget = budgetFor(card.profile);
  }

  get contents(): Contents {
    const { objects } = this.inventory;
    if (this.#contents?.objects !== objects) {
      this.#contents = readContents(objects);
      this.#survey = undefined;
    }
    return this.#contents;
  }

  get survey(): Survey {
    const { contents } = this;
    return (this.#survey ??= survey(contents));
  }

  /** The token as it is, or as it would be once it had a key. */
  layout({ withKey = false } = {}): Layout {
    const keyObjects = withKey && !this.inventory.pageKey ? KEY_OBJECTS : 0;
    return layoutOf(this.contents, this.survey.live, this.budget, this.#otherObjects + keyObjects);
  }

  /** Keys and certificates take from the same budget as data objects. */
  async countOtherObjects(): Promise<void> {
    if (!isLimited(this.budget)) return;
    this.#otherObjects = Math.max(0, (await this.#card.countObjects()) - this.inventory.objects.length);
  }
}
