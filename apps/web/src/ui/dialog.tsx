import { useMutation } from '@tanstack/react-query';
import { useEffect, useId, useRef, type ReactNode } from 'react';
import { ErrorNotice } from './indicators.js';

interface DialogProps {
  title: string;
  onClose(): void;
  children: ReactNode;
}

/** Open while it is mounted. The browser traps the focus, and closes the dialog on Escape. */
export function Dialog({ title, onClose, children }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => opener?.focus();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <div className="stack">
        <div className="spread">
          <h2 id={heading}>{title}</h2>
          <button className="plain" aria-label="Close" onClick={onClose}>
            ✕
          </button>
        </div>
        {children}
      </div>
    </dialog>
  );
}

/** Calls `onConfirm` on confirmation, and stays open with the error message if it rejects. */
export function ConfirmDialog(
  props: DialogProps & { verb: string; danger?: boolean; onConfirm(): Promise<unknown> },
): ReactNode {
  const { mutate, isPending, error } = useMutation({ mutationFn: props.onConfirm, onSuccess: props.onClose });
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          mutate();
        }}
      >
        {props.children}
        <ErrorNotice error={error} />
        <div className="row end">
          <button type="button" onClick={props.onClose}>
            Cancel
          </button>
          <button className={props.danger ? 'danger' : 'primary'} disabled={isPending}>
            {props.verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
