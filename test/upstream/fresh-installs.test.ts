import { glob } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import {
  getDisplayName,
  getLocalChanges,
  isCrd,
  getObjectKey,
  mergeStandInDifferences,
  toWritable,
} from '#objects';
import { getCommandOutput, startCluster } from '#sandbox';
import { RELEASES } from '#test';
import { readLiveObjects, parseManifests, readManifests, getReleasePath } from './support.js';

const readFiles = async (pattern, values = {}) =>
  readManifests(await Array.fromAsync(glob(getReleasePath(pattern))), values);

const renderChart = (name, path, ...flags) =>
  getCommandOutput('helm', [
    'template',
    name,
    getReleasePath(path),
    '-n',
    name,
    '--kube-version=1.33.0',
    ...flags,
  ]);

const CREATE = ['create'];
const SERVER_SIDE_APPLY = ['apply', '--server-side'];

describe.skipIf(!RELEASES)(
  'a fresh install has no local changes, with its own release or a stand-in as the base',
  () => {
    let cluster;
    beforeAll(async () => void (cluster = await startCluster()));
    afterAll(() => cluster?.stop());

    it.each([
      ['argocd', ['apply'], () => readFiles('argo-cd/v3.1.16/manifests/install.yaml')],
      ['ingress-nginx', CREATE, () => readFiles('ingress-nginx/v1.13.9/deploy/static/provider/cloud/*.yaml')],
      ['longhorn-system', SERVER_SIDE_APPLY, () => readFiles('longhorn/v1.10.2/deploy/longhorn.yaml')],
      ['kube-system', CREATE, () => readFiles('calico/v3.30.7/manifests/calico.yaml')],
      ['strimzi', CREATE, () => readFiles('strimzi/0.47.0/install/cluster-operator/*.yaml')],
      [
        'karmada-system',
        CREATE,
        () =>
          readFiles(
            'karmada/v1.15.9/artifacts/deploy/karmada-{etcd,apiserver,scheduler,controller-manager,webhook}.yaml',
            { service_type: 'NodePort', karmada_apiserver_version: 'v1.31.3' },
          ),
      ],
      ['keda', SERVER_SIDE_APPLY, () => renderChart('keda', 'keda-chart/keda-2.17.2.tgz')],
      [
        'traefik',
        SERVER_SIDE_APPLY,
        () => renderChart('traefik', 'traefik-chart/37.0.0', '--set=persistence.enabled=true'),
      ],
      [
        'kyverno',
        CREATE,
        () => renderChart('kyverno', 'kyverno-chart/3.4.5', '--no-hooks', '--set=crds.install=false'),
      ],
    ])('%s', async (namespace, command, readManifest) => {
      // CRD schemas are never merged, and are most of a release's size.
      const objects = parseManifests(await readManifest()).filter(
        (object) => !isCrd(object) && object.kind !== 'Namespace',
      );
      const namespaces = new Set([namespace, ...objects.flatMap(({ metadata }) => metadata.namespace ?? [])]);
      for (const name of namespaces)
        if (name !== 'kube-system') await cluster.api.create('/api/v1/namespaces', { metadata: { name } });
      const items = objects.map((object) => ({ ...object, metadata: { namespace, ...object.metadata } }));
      const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
      await cluster.kubectl([...command, '--validate=false', '-f', '-'], manifest);

      const live = await readLiveObjects(cluster, manifest, '--show-managed-fields');
      expect(live.length).toBeGreaterThan(objects.length - 3);
      const uncertainPaths: string[] = [];
      const changes = live.flatMap((object) => {
        const identity = { ...object, metadata: { ...object.metadata, namespace: undefined } };
        const source = objects.find((candidate) =>
          [getObjectKey(object), getObjectKey(identity)].includes(getObjectKey(candidate)),
        )!;
        const release = { ...source, metadata: { ...source.metadata, namespace: object.metadata.namespace } };
        mergeStandInDifferences(
          { base: release, next: release, live: object, merged: toWritable(object) },
          {
            isOlder: false,
            conflictPaths: [],
            confirm(path) {
              uncertainPaths.push(`${getDisplayName(object)} ${path}`);
              return false;
            },
          },
        );
        // From the second hop of a plan on, objects have no managedFields.
        const unmanaged = { ...object, metadata: { ...object.metadata, managedFields: undefined } };
        return [object, unmanaged].flatMap((variant) =>
          getLocalChanges(release, variant).map((change) => ({
            object: getDisplayName(object),
            hasManagedFields: variant === object,
            ...change,
          })),
        );
      });
      expect(changes).toEqual([]);
      expect(uncertainPaths).toEqual([]);
    });
  },
);
