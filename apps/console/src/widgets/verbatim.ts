/** For a text box. A browser's spelling and suggestion services would be sent whatever is typed. */
export const VERBATIM = {
  spellcheck: false,
  writingsuggestions: 'false',
  autocapitalize: 'off',
  autocomplete: 'off',
} as const;
