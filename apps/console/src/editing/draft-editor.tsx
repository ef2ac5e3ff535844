import { generateValue } from '@hsm/api/files/generate-value';
import { useRef } from 'preact/hooks';
import { Failure } from '../widgets/notice.tsx';
import { useAction } from '../widgets/use-action.ts';
import { VERBATIM } from '../widgets/verbatim.ts';
import { size } from '../wording.ts';
import { type Draft, type DraftRow, newRow, preview, settle, storedKey } from './draft.ts';

interface Props {
  draft: Draft;
  onChange: (draft: Draft) => void;
  /** Keys that the secret already has. */
  existing?: readonly string[];
}

export function DraftEditor({ draft, onChange, existing = [] }: Props) {
  const parsing = useAction();
  const pasted = preview(draft.env);
  const replaced = existing.filter((key) => pasted.values.has(key));
  const setRows = (rows: DraftRow[]) => onChange({ ...draft, rows });
  return (
    <>
      {draft.rows.map((row) => {
        const update = (next: DraftRow) => setRows(draft.rows.map((each) => (each === row ? next : each)));
        return (
          <div key={row.id} class="draft-row stack tight" role="group" aria-label={row.key || 'New key'}>
            <div class="row bottom">
              <label class="grow">
                Key
                <input
                  {...VERBATIM}
                  class="name"
                  value={row.key}
                  onInput={(event) => update({ ...row, key: event.currentTarget.value })}
                  onKeyDown={moveToValue}
                />
              </label>
              <button
                type="button"
                class="quiet"
                onClick={() => setRows(draft.rows.filter((r) => r !== row))}
              >
                Remove
              </button>
            </div>
            {existing.includes(storedKey(row.key, existing)) && (
              <p class="caution">This replaces the key's current value.</p>
            )}
            <ValueInput row={row} onChange={update} />
          </div>
        );
      })}
      {draft.env !== undefined && (
        <div class="draft-row stack tight">
          <label>
            Contents of a .env file
            <textarea
              {...VERBATIM}
              rows={6}
              value={draft.env}
              onInput={(event) => onChange({ ...draft, env: event.currentTarget.value })}
            />
          </label>
          {replaced.length > 0 && (
            <p class="caution">This replaces the current value of {replaced.join(', ')}.</p>
          )}
          {pasted.remarks.map((remark) => (
            <p key={remark} class="caution">
              {remark}
            </p>
          ))}
          <Failure error={parsing.error} />
          <button type="button" onClick={parsing.submit(async () => onChange({ rows: settle(draft) }))}>
            Turn into keys
          </button>
        </div>
      )}
      <div class="row">
        <button type="button" onClick={() => setRows([...draft.rows, newRow()])}>
          Add a key
        </button>
        {draft.env === undefined && (
          <button type="button" onClick={() => onChange({ rows: settle(draft), env: '' })}>
            Paste a .env
          </button>
        )}
      </div>
    </>
  );
}

/** Enter would otherwise save the key before it has a value. */
function moveToValue(event: KeyboardEvent) {
  if (event.key !== 'Enter') return;
  event.preventDefault();
  (event.target as Element).closest('.draft-row')?.querySelector('textarea')?.focus();
}

export function ValueInput({ row, onChange }: { row: DraftRow; onChange: (row: DraftRow) => void }) {
  const picker = useRef<HTMLInputElement>(null);
  const { value } = row;
  function takeFile(input: HTMLInputElement) {
    const file = input.files?.[0];
    if (file) onChange({ ...row, key: row.key || file.name, value: file });
    input.value = '';
  }
  return (
    <>
      {typeof value === 'string' ? (
        <label>
          Value
          <textarea
            {...VERBATIM}
            rows={2}
            value={value}
            onInput={(event) => onChange({ ...row, value: event.currentTarget.value })}
          />
        </label>
      ) : (
        <p class="value">
          {value.name}, {size(value.size)}
        </p>
      )}
      {typeof value === 'string' && /^\s|\s$/.test(value) && (
        <p class="caution">The value starts or ends with a space or newline, which is stored too.</p>
      )}
      <div class="row tight">
        <button type="button" class="quiet" onClick={() => onChange({ ...row, value: generateValue() })}>
          Generate
        </button>
        <button type="button" class="quiet" onClick={() => picker.current?.click()}>
          Upload a file
        </button>
        {typeof value !== 'string' && (
          <button type="button" class="quiet" onClick={() => onChange({ ...row, value: '' })}>
            Type instead
          </button>
        )}
        <input ref={picker} type="file" hidden onChange={(event) => takeFile(event.currentTarget)} />
      </div>
    </>
  );
}
