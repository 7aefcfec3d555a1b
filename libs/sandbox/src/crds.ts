import type { SandboxApiClient, Json } from './api-client.js';

export async function areAllCrdsServed(api: SandboxApiClient): Promise<boolean> {
  const { items } = await api.get('/apis/apiextensions.k8s.io/v1/customresourcedefinitions');
  const served = await Promise.all(items.map((crd: Json) => isServed(api, crd)));
  return served.every(Boolean);
}

/** Discovery lists a kind a moment after its CRD is established, and kubectl and Helm rely on discovery. */
async function isServed(api: SandboxApiClient, { spec }: Json): Promise<boolean> {
  for (const { name, served } of spec.versions) {
    if (!served) continue;
    const found = await api.find(`/apis/${spec.group}/${name}`);
    if (!found?.resources.some(({ kind }: Json) => kind === spec.names.kind)) return false;
  }
  return true;
}
