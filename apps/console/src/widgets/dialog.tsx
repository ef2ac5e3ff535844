import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useApi } from '../session/use-api.ts';
import { Failure } from './notice.tsx';
import { useAction } from './use-action.ts';

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** A native modal, which traps the focus and closes on Escape. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <h2 id={heading}>{title}</h2>
      {children}
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  confirm: string;
  danger?: boolean;
  disabled?: boolean;
  /** Resolves with what to tell the user. If it rejects, the dialog stays, with its input. */
  onConfirm: () => Promise<string>;
}

export function FormDialog(props: FormDialogProps) {
  const { changed } = useApi();
  const action = useAction();
  const submit = action.submit(async () => {
    changed(await props.onConfirm());
    props.onClose();
  });
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <form class="stack" autocomplete="off" onSubmit={submit}>
        {props.children}
        <Failure error={action.error} />
        <div class="row end">
          <button type="button" onClick={props.onClose}>
            Cancel
          </button>
          <button
            class={props.danger ? 'danger' : 'primary'}
            disabled={props.disabled}
            aria-busy={action.busy}
          >
            {props.confirm}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

interface DialogButtonProps {
  label: string;
  /** For screen readers, where several buttons share a label. */
  about?: string;
  class?: string;
  children: (close: () => void) => ComponentChildren;
}

export function DialogButton({ label, about, class: className, children }: DialogButtonProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button class={className} aria-label={about && `${label} ${about}`} onClick={() => setOpen(true)}>
        {label}
      </button>
      {open && children(() => setOpen(false))}
    </>
  );
}
