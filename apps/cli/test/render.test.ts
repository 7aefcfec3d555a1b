import { describe, expect, it } from 'vitest';
import { clusterPhaseSchema, type ClusterStatus, type Plan } from '#model';
import {
  escapeUnprintable,
  formatLine,
  renderPlan,
  renderPlanMarkdown,
  renderStatus,
  type RolloutWithClusters,
  type StyledLine,
} from '#presentation';
import { renderDiffs } from '../src/render/diff.js';
import { renderClusterChanges, renderLiveProgress } from '../src/render/progress.js';
import { renderCsvReport, renderMarkdownReport, buildReport } from '../src/render/report.js';

const now = Date.parse('2027-01-08T12:00:00Z');
const renderOptions = { wide: false, now };
const toPlainText = (lines: StyledLine[]) => lines.map((line) => formatLine(line, false)).join('\n');
const generateNames = (count: number) => Array.from({ length: count }, (_, index) => `c${index}`);

function buildPlan(overrides: Partial<Plan>): Plan {
  const stages = [
    {
      name: 'all',
      clusters: new Set(overrides.steps?.map((step) => step.cluster)).size,
      concurrency: 10,
      approval: false,
    },
  ];
  const lists = { steps: [], blocked: [], deferred: [], skipped: [], upToDate: [], openings: [] };
  return {
    id: 'p',
    phase: 'Ready',
    product: 'mesh',
    target: 'v1.3.4',
    digest: 'abc',
    stages,
    ...lists,
    accepted: [],
    warnings: [],
    ...overrides,
  };
}
const buildSteps = (cluster: string, versions: string[], overrides = {}) =>
  versions
    .slice(1)
    .map((to, index) => ({ cluster, part: 'main', from: versions[index]!, to, stage: 'all', ...overrides }));

describe('a plan', () => {
  it('shows 500 clusters on one screen, and all of them with wide', () => {
    const plan = buildPlan({
      steps: generateNames(500).flatMap((name, index) => [
        ...(index % 2 ? buildSteps(name, ['v1.1.3', 'v1.2.2'], { irreversible: 'etcd moves to 3.6' }) : []),
        ...buildSteps(name, ['v1.2.2', 'v1.3.4'], { notes: ['Secret/old stays'] }),
      ]),
      openings: generateNames(100).map((cluster) => ({ cluster, at: '2027-01-09T21:00:00.000Z' })),
      deferred: [{ cluster: 'edge', reason: 'no answer' }],
      estimatedEnd: '2027-01-09T23:30:00.000Z',
    });
    expect(toPlainText(renderPlan(plan, renderOptions))).toMatchInlineSnapshot(`
      "Plan for mesh to v1.3.4: 750 hops on 500 clusters

      Stage all: 500 clusters, 10 at a time
        v1.1.3 → v1.2.2! → v1.3.4   c1, c3, c5 and 247 more
        v1.2.2 → v1.3.4             c0, c2, c4 and 247 more

      Cannot be rolled back (marked !); a failure there halts:
        c1, c3, c5 and 247 more: v1.2.2: etcd moves to 3.6

      Notes:
        c0, c1, c2 and 497 more: v1.3.4: Secret/old stays

      Waiting for a window:
        c0, c1, c2 and 97 more: opens 2027-01-09 21:00 UTC (in 1d9h)

      Deferred; each is planned and caught up when it returns:
        edge: no answer

      Estimated end: 2027-01-09 23:30 UTC (in 1d11h)
      Digest: abc"
    `);
    expect(toPlainText(renderPlan(plan, { wide: true, now }))).toContain('c497, c499');
  });

  it('merges parts with equal paths, and lists a lagging part separately', () => {
    const steps = [
      ...buildSteps('host', ['v1.2.2', 'v1.3.4'], { part: 'webhook' }),
      ...buildSteps('host', ['v1.2.2', 'v1.3.4'], { part: 'controllers' }),
      ...buildSteps('host', ['v1.1.3', 'v1.2.2', 'v1.3.4'], { part: 'scheduler' }),
    ];
    expect(toPlainText(renderPlan(buildPlan({ steps }), renderOptions))).toMatchInlineSnapshot(`
      "Plan for mesh to v1.3.4: 2 hops on 1 cluster

      Stage all: 1 cluster
        v1.2.2 → v1.3.4            host   (webhook, controllers)
        v1.1.3 → v1.2.2 → v1.3.4          (scheduler)

      Order of the parts in each hop: webhook, controllers, scheduler
      Digest: abc"
    `);
  });

  it('merges equal notes about many objects, and warns of a stale listing', () => {
    const notes = [
      ...generateNames(13).map((name) => `Thing/${name}: v2 comes.`),
      'Thing/d: v1 goes.',
      'It is so.',
    ];
    const plan = buildPlan({
      steps: buildSteps('eu', ['v1.2.2', 'v1.3.4'], { notes }),
      warnings: [{ cluster: '*', code: 'source-unavailable', message: 'It is stale.' }],
    });
    expect(toPlainText(renderPlan(plan, renderOptions))).toContain(
      'Warnings:\n  every cluster: [source-unavailable] It is stale.',
    );
    expect(toPlainText(renderPlan(plan, renderOptions)).match(/(?<=v1\.3\.4: ).*\.$/gm)).toEqual([
      'Thing/c0 and 12 more: v2 comes.',
      'Thing/d: v1 goes.',
      'It is so.',
    ]);
    expect(toPlainText(renderPlan(plan, { ...renderOptions, wide: true })).match(/v2 comes/g)).toHaveLength(
      13,
    );
  });

  it('shows a label change that many objects share once', () => {
    const label = { path: 'metadata.labels.version', from: 'v1.2.2', to: 'v1.3.4' };
    const objects = ['Service/a', 'Service/b', 'Deployment/c'].map((object, index) => ({
      object,
      action: 'update' as const,
      changes: index === 2 ? [label, { path: 'spec.replicas', from: '1', to: '2' }] : [label],
      kept: [],
    }));
    const plan = buildPlan({
      steps: buildSteps('eu', ['v1.2.2', 'v1.3.4'], { diff: 'd' }),
      diffs: { d: objects },
    });
    expect(toPlainText(renderDiffs(plan, false)).split('\n').slice(2)).toEqual([
      '  ~ Each of 3 objects: Service/a, Service/b, Deployment/c',
      '      ~ metadata.labels.version: v1.2.2 → v1.3.4',
      '  ~ Deployment/c (changed)',
      '      ~ spec.replicas: 1 → 2',
    ]);
  });

  it('escapes text from clusters and releases in Markdown', () => {
    const notes = ['a | b\n# <img src=x> [c](https://example.com)'];
    const plan = buildPlan({
      steps: buildSteps('eu', ['v1.2.2', 'v1.3.4'], { notes, removals: ['Job/old'] }),
    });
    const lines = renderPlanMarkdown(plan, ['```\n# d']).split('\n');
    expect(lines).toEqual(
      expect.arrayContaining([
        '| eu | v1.2.2 → v1.3.4 |',
        '| eu | v1.3.4 | Job/old |',
        String.raw`| eu | v1.3.4 | a \| b \# \<img src=x\> \[c\](https\://example.com) |`,
        '    # d',
      ]),
    );
  });

  it('merges equal refusals, and truncates each code separately', () => {
    const blocked: Plan['blocked'] = [
      ...generateNames(500).map((cluster) => ({
        cluster,
        code: 'unhealthy' as const,
        message: `pod ${cluster} crashes`,
      })),
      ...generateNames(500).map((cluster) => ({
        cluster,
        code: 'data-loss' as const,
        message: 'spec.size would be lost',
      })),
    ];
    const lines = toPlainText(renderPlan(buildPlan({ phase: 'Refused', blocked }), renderOptions)).split(
      '\n',
    );
    expect(lines.filter((line) => line.includes('spec.size'))).toEqual([
      '  c0, c1, c2 and 497 more: [data-loss] spec.size would be lost',
    ]);
    expect(lines).toContain('  … and 488 more; -o wide shows all');
    expect(lines.length).toBeLessThan(24);
  });

  it('shows a shared diff once, and long values from their first difference', () => {
    const long = 'x'.repeat(500);
    const changes = [{ path: 'data.config', from: `${long}old`, to: `${long}new` }];
    const kept = [{ path: 'spec.replicas', from: '1', to: '3' }];
    const plan = buildPlan({
      steps: generateNames(2).flatMap((name) => buildSteps(name, ['v1.2.2', 'v1.3.4'], { diff: 'd' })),
      diffs: { d: [{ object: 'ConfigMap/a', action: 'update', changes, kept }] },
    });
    expect(toPlainText(renderDiffs(plan, false))).toMatchInlineSnapshot(`
      "
      v1.2.2 → v1.3.4 on c0, c1
        ~ ConfigMap/a (changed)
            ~ data.config: …xxxxxxxxxxxxxxxxxxxxold → …xxxxxxxxxxxxxxxxxxxxnew
            kept spec.replicas: 3 (the release has 1)"
    `);
  });
});

const hop = {
  parts: ['main'],
  from: 'v1.2.2',
  to: 'v1.3.4',
  startedAt: '2027-01-08T11:00:00.000Z',
  endedAt: '2027-01-08T11:00:42.000Z',
};
const buildCluster = (overrides: Partial<ClusterStatus>): ClusterStatus => ({
  name: 'eu-1',
  stage: 'all',
  phase: 'Pending',
  version: 'v1.2.2',
  reason: '',
  hops: [],
  ...overrides,
});

function buildRollout(clusters: ClusterStatus[]): RolloutWithClusters {
  const counts = clusterPhaseSchema.options.map((phase) => [
    phase,
    clusters.filter((cluster) => cluster.phase === phase).length,
  ]);
  return {
    apiVersion: 'fleetstep/v1',
    kind: 'Rollout',
    metadata: { name: 'r' },
    spec: { product: 'mesh', to: '1.3' },
    status: {
      phase: 'Failed',
      stalled: false,
      plan: 'p',
      counts: Object.fromEntries(counts),
      createdBy: 'ci',
      createdAt: hop.startedAt,
      approvals: [{ stage: 'all', by: 'admin', at: hop.startedAt }],
      clusters,
    },
  };
}

describe('text from clusters', () => {
  const hostile = 'a\u001b[2Jb\u001b]0;title\u0007c\u009b1Ad\re\u0008\u202ef';
  const failed = buildCluster({
    phase: 'Failed',
    reason: hostile,
    detail: hostile,
    version: hostile,
    hops: [{ ...hop, outcome: 'Failed', reason: hostile }],
  });
  const rollout = buildRollout([failed]);

  it.each([
    ['status', toPlainText(renderStatus(rollout, renderOptions))],
    [
      'progress',
      toPlainText([
        ...renderClusterChanges(undefined, failed, { activity: true, now }),
        ...renderLiveProgress(rollout.status, [failed], 9, now),
      ]),
    ],
    [
      'a plan',
      toPlainText(
        renderPlan(
          buildPlan({ steps: buildSteps('a', [hostile, 'v2'], { notes: [hostile] }) }),
          renderOptions,
        ),
      ),
    ],
    ['Markdown', renderMarkdownReport(buildReport(rollout))],
    ['CSV', renderCsvReport(buildReport(rollout)).replaceAll('\r\n', '\n')],
  ])('has no terminal escapes in %s', (_format, output) => {
    expect(output).toContain('abcd');
    expect(output).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  });

  it('is escaped losslessly in JSON', () => {
    const json = escapeUnprintable(JSON.stringify(hostile));
    expect(json).toMatch(/^[ -~]+$/);
    expect(JSON.parse(json)).toBe(hostile);
  });
});

describe('a report', () => {
  it.each([
    ['=SUM(A1)', "'=SUM(A1)"],
    ['\t+1', "'+1"],
    ['@x', "'@x"],
    ['--flag is gone', "'--flag is gone"],
    ['1.10', "'1.10"],
    ['say "no",\n=1', '"say ""no"", =1"'],
    ['a;b', '"a;b"'],
  ])('escapes %j in CSV', (reason, cell) => {
    const report = buildReport(
      buildRollout([buildCluster({ phase: 'Failed', hops: [{ ...hop, outcome: 'Failed', reason }] })]),
    );
    expect(renderCsvReport(report).split('\r\n')[1]).toBe(
      `r,mesh,eu-1,all,Failed,v1.2.2,main,v1.2.2,v1.3.4,Failed,${hop.startedAt},${hop.endedAt},42,${cell},ci,admin`,
    );
  });

  it('escapes markup in Markdown', () => {
    const cluster = buildCluster({ reason: 'a|b <img src=x> [c](d)\n# e', detail: '```\n<script>' });
    const markdown = renderMarkdownReport(buildReport(buildRollout([cluster])));
    expect(markdown).toContain('| a\\|b \\<img src=x\\> \\[c\\](d) \\# e |');
    expect(markdown).toContain('\n\n    ```\n    <script>\n');
  });
});

describe('progress', () => {
  it('logs a hop once, however often the state is sent', () => {
    const done = buildCluster({ phase: 'Succeeded', hops: [{ ...hop, outcome: 'Succeeded' }] });
    const options = { activity: true, now };
    expect(toPlainText(renderClusterChanges(buildCluster({ phase: 'Upgrading' }), done, options))).toBe(
      'eu-1: v1.2.2 → v1.3.4 Succeeded in 42s',
    );
    expect(renderClusterChanges(done, structuredClone(done), options)).toEqual([]);
  });

  it.each([4, 5, 15])('fits a live area of %i lines', (height) => {
    const clusters = generateNames(100).map((name) =>
      buildCluster({ name, phase: 'Upgrading', reason: 'two\nlines' }),
    );
    expect(
      toPlainText(renderLiveProgress(buildRollout(clusters).status, clusters, height, now)).split('\n'),
    ).toHaveLength(height);
  });
});
