import { ApiUnreachable } from '@hsm/api/rest/api-error';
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

/** A native modal, which traps the focus and closes on Escape, unless it is `held` open. */
export function Dialog({ title, onClose, held, children }: DialogProps & { held?: boolean }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-labelledby={heading}
      closedby={held ? 'none' : 'closerequest'}
      // For a browser without `closedby`.
      onCancel={(event) => held && event.preventDefault()}
      onClose={onClose}
    >
      <h2 id={heading}>{title}</h2>
      {children}
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  confirm: string;
  danger?: boolean;
  disabled?: boolean;
  /** Goes between the failure and the buttons. */
  footer?: ComponentChildren;
  /** Resolves with what to tell the user. If it rejects, the dialog stays, with its input. */
  onConfirm: () => Promise<string>;
}

/** It cannot be dismissed while its request is out, since nothing else would report a failure. */
export function FormDialog(props: FormDialogProps) {
  const { changed } = useApi();
  const action = useAction();
  const submit = action.submit(async () => {
    changed(await props.onConfirm());
    props.onClose();
  });
  return (
    <Dialog title={props.title} onClose={props.onClose} held={action.busy}>
      <form class="stack" autocomplete="off" onSubmit={submit}>
        {props.children}
        <Failure error={action.error} />
        {action.error instanceof ApiUnreachable && (
          <p class="caution">The change may have been made all the same.</p>
        )}
        {props.footer}
        <div class="row end">
          <button type="button" disabled={action.busy} onClick={props.onClose}>
            Cancel
          </button>
          <button
            class={props.danger ? 'danger' : 'primary'}
            disabled={props.disabled}
            aria-busy={action.busy}
            // The second half of a double click was aimed at whatever was here before.
            onClick={(event) => event.detail > 1 && event.preventDefault()}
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
  /** Hides the button, and leaves a dialog that is already open. */
  hidden?: boolean;
  children: (close: () => void) => ComponentChildren;
}

export function DialogButton({ label, about, class: className, hidden, children }: DialogButtonProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        class={className}
        hidden={hidden}
        aria-label={about && `${label} ${about}`}
        onClick={() => setOpen(true)}
      >
        {label}
      </button>
      {open && children(() => setOpen(false))}
    </>
  );
}
