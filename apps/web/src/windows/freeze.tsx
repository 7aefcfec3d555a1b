import { useQueryClient } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import { buildFreezeWindow, generateResourceName } from '#model/core';
import { SelectorMatchCount } from '../fleet/selector-match-count.js';
import { useSession } from '../session/session.js';
import { ConfirmDialog } from '../ui/dialog.js';
import { CheckboxField, TextField } from '../ui/fields.js';

export function FreezeDialog({ onClose }: { onClose(): void }): ReactNode {
  const { hub } = useSession();
  const queryClient = useQueryClient();
  const [name, setName] = useState(() => generateResourceName('freeze'));
  const [selector, setSelector] = useState('');
  const [reason, setReason] = useState('');
  const [allowEmpty, setAllowEmpty] = useState(false);

  async function createFreeze(): Promise<void> {
    // Create, not replace: the name may belong to a maintenance window or a wider freeze.
    await hub.create(
      buildFreezeWindow(
        name.trim(),
        selector.trim() || undefined,
        reason.trim() || undefined,
        allowEmpty || undefined,
      ),
    );
    await queryClient.invalidateQueries({ queryKey: ['windows'] });
  }

  return (
    <ConfirmDialog title="Freeze upgrades" verb="Freeze" danger onConfirm={createFreeze} onClose={onClose}>
      <p>No hop starts until an admin lifts the freeze. Running hops finish, and rollbacks still run.</p>
      <TextField label="Reason" placeholder="Shown on blocked rollouts" value={reason} onChange={setReason} />
      <TextField
        label="Clusters"
        placeholder="All, or a selector: env=prod"
        value={selector}
        onChange={setSelector}
      />
      <SelectorMatchCount selector={selector} />
      {selector.trim() && (
        <CheckboxField label="Also if no cluster matches yet" checked={allowEmpty} onChange={setAllowEmpty} />
      )}
      <TextField label="Name" required value={name} onChange={setName} />
    </ConfirmDialog>
  );
}

export function UnfreezeDialog({ name, onClose }: { name: string; onClose(): void }): ReactNode {
  const { hub } = useSession();
  const queryClient = useQueryClient();
  const deleteFreeze = (): Promise<void> =>
    hub.delete('Window', name).then(() => queryClient.invalidateQueries({ queryKey: ['windows'] }));
  return (
    <ConfirmDialog title={`Lift ${name}?`} verb="Lift the freeze" onConfirm={deleteFreeze} onClose={onClose}>
      <p>The freeze is deleted, and the rollouts that it blocks continue immediately.</p>
    </ConfirmDialog>
  );
}
