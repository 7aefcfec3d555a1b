import { useMutation, useQuery, useQueryClient } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import type { Plan, RolloutSpec } from '#model';
import { generateResourceName } from '#model/core';
import { canSkipBlocked } from '#presentation/view-models';
import { updateParams, buildRolloutHref, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { TextField } from '../ui/fields.js';
import { QueryFallback, EmptyState, ErrorNotice, Notice, PageHeader } from '../ui/indicators.js';
import { buildRolloutSpec } from './form-state.js';
import { AcceptFields, RolloutFields } from './form.js';
import { formatPlanHeadline, PlanView } from './view.js';

export function NewRolloutPage(): ReactNode {
  const { hub, hasPermission } = useSession();
  const query = useQuery({ queryKey: ['products'], queryFn: () => hub.list('Product') });
  const products = query.data?.map(({ metadata }) => metadata.name);

  function renderContent(): ReactNode {
    if (!hasPermission('plan'))
      return <EmptyState title="Planning needs the role operator">Ask an admin for it.</EmptyState>;
    if (!products) return <QueryFallback query={query} />;
    if (products.length > 0) return <PlanForm products={products} />;
    return (
      <EmptyState title="No products yet" command="fleetstep apply -f product.yaml">
        A rollout upgrades one Product. Add one first.
      </EmptyState>
    );
  }
  return (
    <>
      <PageHeader
        title="New rollout"
        subtitle="Planning checks every hop of every cluster, and writes nothing."
      />
      {renderContent()}
    </>
  );
}

function PlanForm({ products }: { products: string[] }): ReactNode {
  const { hub } = useSession();
  const { params } = useRoute();
  const queryClient = useQueryClient();
  const product = products.find((name) => name === params.get('product')) ?? products[0] ?? '';
  const spec = buildRolloutSpec(params, product);
  const id = params.get('plan');
  const stored = useQuery({
    queryKey: ['plan', id],
    queryFn: () => hub.getPlan(id ?? ''),
    enabled: id !== null,
    staleTime: Infinity,
  });
  const planning = useMutation({ mutationFn: () => hub.createPlan({ spec, diff: true }) });

  function plan(): void {
    updateParams({ product, plan: undefined });
    // Unlike an `onSuccess` of `useMutation`, this one is not called after the page unmounts.
    planning.mutate(undefined, {
      onSuccess(createdPlan) {
        queryClient.setQueryData(['plan', createdPlan.id], createdPlan);
        updateParams({ plan: createdPlan.id });
      },
    });
  }

  return (
    <>
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          plan();
        }}
      >
        <fieldset className="stack" disabled={planning.isPending}>
          <RolloutFields product={product} products={products} />
          <AcceptFields plan={stored.data} />
        </fieldset>
        <ErrorNotice error={planning.error} />
        <div className="row">
          <button className={id ? undefined : 'primary'} disabled={planning.isPending}>
            {id ? 'Plan again' : 'Plan'}
          </button>
          <span className="quiet small" role="status">
            {planning.isPending && 'Reading and checking the clusters…'}
            {stored.data && formatPlanHeadline(stored.data)}
          </span>
        </div>
      </form>
      {id && !stored.data && <QueryFallback query={stored} />}
      {stored.data && (
        <PlanView plan={stored.data}>
          <StartRolloutForm key={id} plan={stored.data} spec={spec} />
        </PlanView>
      )}
    </>
  );
}

function StartRolloutForm({ plan, spec }: { plan: Plan; spec: RolloutSpec }): ReactNode {
  const { hub } = useSession();
  const [name, setName] = useState(() => generateResourceName(plan.product, plan.target));
  const start = useMutation({
    mutationFn: () =>
      hub.startRollout(
        { apiVersion: 'fleetstep/v1', kind: 'Rollout', metadata: { name: name.trim() }, spec },
        plan.id,
      ),
    onSuccess: ({ rollout }) => location.assign(buildRolloutHref(rollout.metadata.name)),
  });

  if (plan.phase === 'Refused') {
    return (
      <Notice tone="idle">
        Nothing was written. Fix the causes of the refusals and plan again
        {canSkipBlocked(plan) && ', or choose “Leave blocked clusters out” under Options'}.
      </Notice>
    );
  }
  if (plan.phase !== 'Ready' || plan.steps.length + plan.deferred.length === 0) return undefined;
  return (
    <form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate();
      }}
    >
      <ErrorNotice error={start.error} />
      <div className="start">
        <TextField label="Rollout name" required value={name} onChange={setName} />
        <button className="primary" disabled={start.isPending}>
          Start this plan
        </button>
      </div>
    </form>
  );
}
