import type { ReactNode } from 'react';
import type { FieldDiff, ObjectDiff, Plan } from '#model';
import { extractSharedChanges } from '#model/core';
import { groupDiffs } from '#presentation/view-models';
import { formatCount } from '../format.js';
import { Collapsible, NameTags, TruncatedList } from '../ui/lists.js';
import { Badge, type StatusVariant } from '../ui/indicators.js';

const ACTIONS: Record<ObjectDiff['action'], [string, StatusVariant]> = {
  create: ['Create', 'good'],
  update: ['Update', 'busy'],
  replace: ['Replace', 'warn'],
  remove: ['Remove', 'bad'],
  leave: ['Dropped, but left', 'idle'],
  unchanged: ['Unchanged', 'idle'],
};

export function Diffs({ plan }: { plan: Plan }): ReactNode {
  const groups = groupDiffs(plan).filter(({ objects }) => objects.length > 0);
  if (groups.length === 0) return undefined;
  return (
    <section className="card stack">
      <h2>Changes</h2>
      <TruncatedList items={groups} initialCount={8}>
        {({ hop, clusters, objects }, index) => {
          const summary = (
            <>
              <code>{hop}</code>{' '}
              <span className="quiet small">
                {formatCount(objects.length, 'object')} on{' '}
                {clusters.length > 1 ? formatCount(clusters.length, 'cluster') : clusters[0]}
              </span>
            </>
          );
          return (
            <Collapsible key={index} summary={summary} open={groups.length === 1}>
              <NameTags names={clusters} />
              <ObjectList diffs={objects} />
            </Collapsible>
          );
        }}
      </TruncatedList>
    </section>
  );
}

function ObjectList({ diffs }: { diffs: ObjectDiff[] }): ReactNode {
  const { shared, objects } = extractSharedChanges(diffs);
  return (
    <>
      {shared.map(({ objects: names, changes }) => (
        <ObjectChanges
          key={names.join()}
          object={`Each of ${formatCount(names.length, 'object')}`}
          action="update"
          changes={changes}
          kept={[]}
        >
          <NameTags names={names} />
        </ObjectChanges>
      ))}
      <TruncatedList items={objects} initialCount={20}>
        {(object) => <ObjectChanges key={object.object} {...object} />}
      </TruncatedList>
    </>
  );
}

function ObjectChanges({
  object,
  action,
  changes,
  kept,
  children,
}: ObjectDiff & { children?: ReactNode }): ReactNode {
  const [label, tone] = ACTIONS[action];
  return (
    <div className="diff">
      <div className="row">
        <Badge tone={tone}>{label}</Badge>
        <code>{object}</code>
      </div>
      {children}
      <TruncatedList items={changes} initialCount={10}>
        {({ path, from, to }: FieldDiff, index) => (
          <div key={index} className="change">
            <div className="quiet">{path}</div>
            {from !== undefined && <del className="bad">− {from}</del>}
            {to !== undefined && <ins className="good">+ {to}</ins>}
          </div>
        )}
      </TruncatedList>
      <TruncatedList items={kept} initialCount={10}>
        {({ path, to }, index) => (
          <div key={index} className="change">
            <div className="quiet">{path}</div>
            <div className="kept idle">Local change kept: {to ?? 'absent'}</div>
          </div>
        )}
      </TruncatedList>
    </div>
  );
}
