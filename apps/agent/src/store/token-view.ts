import type { Card, CardProfile } from '../card/card.ts';
import { readContents, type Contents, type Unseen } from './contents.ts';
import { Inventory } from './inventory.ts';
import type { PageRoll } from './page-roll.ts';
import { KEY_OBJECTS } from './sealed/token-key.ts';
import { budgetFor, isLimited, OPENSC_VISIBLE_OBJECTS, type Budget } from './write/budget.ts';
import { layoutOf, type Layout } from './write/layout.ts';
import { survey, type Survey } from './write/survey.ts';

/** An inventory and what follows from it, each worked out once for each change. */
export class TokenView {
  readonly inventory: Inventory;
  readonly profile: CardProfile;
  readonly budget: Budget;
  readonly #card: Card;
  #otherObjects = 0;
  #mayHidePages = false;
  #contents: Contents | undefined;
  #survey: Survey | undefined;

  constructor(card: Card, roll: PageRoll) {
    this.#card = card;
    this.inventory = new Inventory(card, roll);
    this.profile = card.profile;
    this.budget = budgetFor(card.profile);
  }

  get contents(): Contents {
    const { objects } = this.inventory;
    if (this.#contents?.objects !== objects) {
      this.#contents = readContents(objects, this.#unseen());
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
    const count = await this.#card.countObjects();
    this.#otherObjects = Math.max(0, count - this.inventory.objects.length);
    const mayHidePages = this.profile.caches && count >= OPENSC_VISIBLE_OBJECTS && !!this.inventory.pageKey;
    if (mayHidePages !== this.#mayHidePages) this.#contents = undefined;
    this.#mayHidePages = mayHidePages;
  }

  #unseen(): Unseen[] {
    const missing = this.inventory.missingPages.map((label): Unseen => ({ kind: 'missing-page', label }));
    return this.#mayHidePages ? [...missing, { kind: 'hidden-objects', label: '(hidden)' }] : missing;
  }
}
