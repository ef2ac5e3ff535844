import { useState } from 'preact/hooks';

/** Runs one piece of work at a time for a button or form, and keeps its failure for display. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const submit = (work: () => Promise<unknown>) => (event: Event) => {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: Error) => setState({ busy: false, error }),
    );
  };
  return { ...state, submit };
}
