import { useQuery } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import type { Acceptance, Plan } from '#model';
import { formatAcceptEntry, groupBy } from '#model/core';
import { SelectorMatchCount } from '../fleet/selector-match-count.js';
import { updateParams, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { CheckboxField, SelectField, TextField } from '../ui/fields.js';
import { Collapsible } from '../ui/lists.js';
import {
  getAcceptEntries,
  OPTIONS,
  toStageParams,
  parseStages,
  SWITCHES,
  type StageFormValues,
} from './form-state.js';

/** Any change to the form discards the plan and its Start button. */
function updateForm(changes: Parameters<typeof updateParams>[0]): void {
  updateParams({ ...changes, plan: undefined });
}

export function RolloutFields({ product, products }: { product: string; products: string[] }): ReactNode {
  const { hub } = useSession();
  const { params } = useRoute();
  const bindField = (name: string): { value: string; onChange(value: string): void } => ({
    value: params.get(name) ?? '',
    onChange: (value) => updateForm({ [name]: value }),
  });
  const releases = useQuery({ queryKey: ['releases', product], queryFn: () => hub.listReleases(product) });
  return (
    <>
      <div className="fields">
        <SelectField
          label="Product"
          value={product}
          options={products.map((name) => [name, name])}
          onChange={(value) => updateForm({ product: value, to: undefined })}
        />
        <TextField label="Target" list="releases" placeholder="latest" {...bindField('to')} />
        <datalist id="releases">
          {releases.data?.items
            .filter(({ status }) => status === 'recommended')
            .map(({ version }) => <option key={version} value={version} />)
            .reverse()}
        </datalist>
        <TextField label="Clusters" placeholder="All, or a selector: env=prod" {...bindField('selector')} />
      </div>
      <SelectorMatchCount selector={params.get('selector') ?? ''} />
      <StageFields stages={parseStages(params)} />
      <Collapsible summary="Options" open={OPTIONS.some((name) => params.has(name))}>
        <div className="fields">
          <TextField label="Clusters at once" placeholder="10" {...bindField('concurrency')} />
          <TextField
            label="Failures tolerated"
            placeholder="0"
            inputMode="numeric"
            {...bindField('maxFailures')}
          />
          <TextField label="Time to become healthy" placeholder="10m" {...bindField('hopTimeout')} />
          <SelectField
            label="When a hop fails"
            options={[
              ['', 'Roll it back'],
              ['halt', 'Halt'],
            ]}
            {...bindField('onFailure')}
          />
          <SelectField
            label="In a conflict"
            options={[
              ['', 'Refuse'],
              ['release', 'Take the release’s value'],
              ['local', 'Keep the local value'],
            ]}
            {...bindField('prefer')}
          />
        </div>
        <div className="row wide">
          {Object.entries(SWITCHES).map(([name, label]) => (
            <CheckboxField
              key={name}
              label={label}
              checked={params.has(name)}
              onChange={(isChecked) => updateForm({ [name]: isChecked ? 'yes' : undefined })}
            />
          ))}
        </div>
      </Collapsible>
    </>
  );
}

/** A check box for each `accept` entry of the form, and for each that would lift a refusal of the last blocked `plan`. */
export function AcceptFields({ plan }: { plan?: Plan }): ReactNode {
  const { params } = useRoute();
  // Checking a box discards the plan, and the boxes must stay.
  const [lastPlan, setLastPlan] = useState(plan);
  if (plan?.blocked.length && plan !== lastPlan) setLastPlan(plan);
  const accepted = getAcceptEntries(params);
  const suggested = lastPlan?.blocked.flatMap(({ accept }) => accept ?? []) ?? [];
  const setEntries = (entries: Acceptance[]): void =>
    updateForm({ accept: entries.map((entry) => JSON.stringify(entry)) });
  return groupBy([...suggested, ...accepted], formatAcceptEntry).map(([entry]) => {
    const text = formatAcceptEntry(entry);
    const others = accepted.filter((other) => formatAcceptEntry(other) !== text);
    return (
      <CheckboxField
        key={text}
        label={`Accept the risk ${text}`}
        checked={others.length < accepted.length}
        onChange={(isChecked) => setEntries(isChecked ? [...others, entry] : others)}
      />
    );
  });
}

function StageFields({ stages }: { stages: StageFormValues[] }): ReactNode {
  const addStage = (): void => {
    const blank = {
      stageSelector: '',
      stageConcurrency: '',
      stageSoak: '',
      stageApproval: '',
      stageAllowEmpty: '',
    };
    updateForm(toStageParams([...stages, { stage: `stage-${stages.length + 1}`, ...blank }]));
  };
  return (
    <>
      {stages.map((stage, index) => {
        const setField = (field: keyof StageFormValues, value: string): void =>
          updateForm(toStageParams(stages.with(index, { ...stage, [field]: value })));
        const bindField = (
          field: keyof StageFormValues,
        ): { value: string; onChange(value: string): void } => ({
          value: stage[field],
          onChange: (value) => setField(field, value),
        });
        return (
          <fieldset key={index} className="stage-fields">
            <legend>Stage {index + 1}</legend>
            <TextField label="Name" required {...bindField('stage')} />
            <TextField label="Selector" placeholder="All that are left" {...bindField('stageSelector')} />
            <TextField label="At once" placeholder="10, or 20%" {...bindField('stageConcurrency')} />
            <TextField label="Soak" placeholder="None, or 10m" {...bindField('stageSoak')} />
            <CheckboxField
              label="Needs approval"
              checked={stage.stageApproval !== ''}
              onChange={(isChecked) => setField('stageApproval', isChecked ? 'yes' : '')}
            />
            <CheckboxField
              label="May be empty"
              checked={stage.stageAllowEmpty !== ''}
              onChange={(isChecked) => setField('stageAllowEmpty', isChecked ? 'yes' : '')}
            />
            <button
              type="button"
              className="plain"
              onClick={() => updateForm(toStageParams(stages.toSpliced(index, 1)))}
            >
              Remove
            </button>
          </fieldset>
        );
      })}
      <div className="row">
        <button type="button" onClick={addStage}>
          Add a stage
        </button>
        <span className="quiet small">A cluster belongs to the first that matches. The rest go last.</span>
      </div>
    </>
  );
}
