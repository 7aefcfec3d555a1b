import { z } from 'zod';
import * as model from '#model';

/** These become components of the OpenAPI document, and so the types of a generated client. */
const COMPONENT_SCHEMAS: Record<string, z.ZodType> = {
  Applied: model.applyResultSchema,
  AuditEntry: model.auditEntrySchema,
  AutoUpgrade: model.autoUpgradeSchema,
  AutoUpgradeView: model.autoUpgradeViewSchema,
  Cluster: model.clusterSchema,
  ClusterPhase: model.clusterPhaseSchema,
  ClusterStatus: model.clusterStatusSchema,
  ClusterView: model.clusterViewSchema,
  Identity: model.identitySchema,
  Metadata: model.metadataSchema,
  NewToken: model.createdTokenSchema,
  Part: model.partSchema,
  Plan: model.planSchema,
  PlanRequest: model.planRequestSchema,
  Product: model.productSchema,
  Release: model.releaseViewSchema,
  Role: model.roleSchema,
  Rollout: model.rolloutSchema,
  RolloutPhase: model.rolloutPhaseSchema,
  RolloutSpec: model.rolloutSpecSchema,
  RolloutStatus: model.rolloutViewSchema.shape.status,
  RolloutUpdate: model.rolloutUpdateSchema,
  RolloutView: model.rolloutViewSchema,
  Source: model.sourceSchema,
  Token: model.tokenViewSchema,
  TokenRequest: model.tokenRequestSchema,
  Version: model.versionViewSchema,
  Window: model.windowSchema,
  WindowView: model.windowViewSchema,
};

const ids = new Map(Object.entries(COMPONENT_SCHEMAS).map(([id, schema]) => [schema as unknown, id]));

/** The metadata of zod's global registry, plus the component IDs. */
const metadata = Object.assign(z.registry<z.GlobalMeta>(), {
  get: (schema: z.ZodType) =>
    ids.has(schema) ? { ...z.globalRegistry.get(schema), id: ids.get(schema) } : z.globalRegistry.get(schema),
});

/** Responses also use the input schema, which allows extra fields, so that clients stay compatible with later releases. */
export function describeSchema(schema: unknown): { schema: object; components: Record<string, object> } {
  // Wrapped, because only a nested schema becomes a reference.
  const { properties, definitions = {} } = z.toJSONSchema(z.object({ root: schema as z.ZodType }), {
    target: 'openapi-3.0',
    io: 'input',
    metadata,
  });
  return { schema: properties?.root as object, components: definitions as Record<string, object> };
}
