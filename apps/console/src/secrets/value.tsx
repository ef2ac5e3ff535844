import { size } from '../wording.ts';

export type Bytes = Uint8Array<ArrayBuffer>;

/** What someone who reads a value off the screen would get wrong. */
const REMARKS: readonly [RegExp, string][] = [
  [/\r\n/, 'has CRLF line ends'],
  [/\n$/, 'ends with a newline'],
  [/^[ \t]|[ \t]$/, 'starts or ends with a space'],
  [/\r(?!\n)|(?! )[\p{Cf}\p{Z}]/u, 'has invisible characters'],
];

export function Value({ name, bytes }: { name: string; bytes: Bytes }) {
  const text = asText(bytes);
  const summary =
    text === undefined
      ? ['Binary', size(bytes.length)]
      : [size(bytes.length), ...REMARKS.flatMap(([pattern, remark]) => (pattern.test(text) ? remark : []))];
  function download() {
    const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: name }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <>
      {text && (
        <pre class="value" tabIndex={0} translate={false}>
          {text}
        </pre>
      )}
      <div class="row hint">
        <span class="grow">{summary.join(', ')}</span>
        <button class="quiet" aria-label={`Download ${name}`} onClick={download}>
          Download
        </button>
      </div>
    </>
  );
}

/** Control characters do not count as text: a page does not show them, and a paste ends at a NUL. */
export function asText(bytes: Bytes): string | undefined {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    return /[^\P{Cc}\t\r\n]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}
