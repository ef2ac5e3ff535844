import { expect, test } from '@jest/globals';
import { nextRotationStep } from './rotation.ts';

const OLD = { id: 'old', value: '111111' };
const NEW = { id: 'new', value: '222222' };
const token = (history: object, available = true) => ({ available, history: { rejected: [], ...history } });
const changed = token({ accepted: NEW.id });
const due = token({ accepted: OLD.id });
const away = token({ accepted: OLD.id }, false);
const inDoubt = token({ accepted: OLD.id, changingTo: NEW.id }, false);
const failed = token({ accepted: OLD.id, changeFailed: { pin: NEW.id, message: 'unsupported' } });

test.each([
  ['the Secret keeps the old PIN until a token has the new', false, OLD, [due, away], 'wait'],
  ['the first token to change updates the Secret', false, OLD, [changed, due], 'publish'],
  ['the old PIN is kept for a token that is away', true, NEW, [changed, away], 'wait'],
  ['the old PIN is kept for a token that failed', true, NEW, [changed, failed], 'wait'],
  ['a change that every token refuses is dropped', false, OLD, [failed, away], 'abandon'],
  ['the new PIN is kept while a token may have it', false, OLD, [failed, inDoubt], 'wait'],
  ['the new PIN is kept while the Secret lacks it', true, OLD, [changed], 'wait'],
  ['the journal is cleared when all agree', true, NEW, [changed, changed], 'finish'],
])('%s', (_name, published, inSecret, tokens, expected) => {
  expect(nextRotationStep({ target: NEW, earlier: [OLD], published }, inSecret, tokens)).toBe(expected);
});
