import { z } from 'zod';
import { nameSchema } from '../resources/common-schemas.js';

const eventTypeSchema = z.enum([
  'rollout.started',
  'rollout.approval_needed',
  'rollout.approved',
  'rollout.paused',
  'rollout.resumed',
  'rollout.stalled',
  'rollout.succeeded',
  'rollout.failed',
  'rollout.aborted',
  'rollout.refused',
  'cluster.failed',
  'cluster.blocked',
]);
export type EventType = z.infer<typeof eventTypeSchema>;

export const endpointRequestSchema = z.strictObject({
  name: nameSchema,
  url: z.string().min(1).max(2000).describe('Stored encrypted. Only its origin is ever shown.'),
  events: z.array(eventTypeSchema).min(1).optional().describe('Default: all.'),
  products: z.array(nameSchema).min(1).max(1000).optional().describe('Default: all.'),
});
export type WebhookEndpointRequest = z.infer<typeof endpointRequestSchema>;

const attemptSchema = z.object({
  at: z.iso.datetime(),
  delivered: z.boolean(),
  outcome: z.string().describe('The HTTP status, or the error if there was no response.'),
});
export type DeliveryAttempt = z.infer<typeof attemptSchema>;

export const endpointViewSchema = endpointRequestSchema.omit({ url: true }).extend({
  origin: z.string(),
  createdBy: z.string(),
  createdAt: z.iso.datetime(),
  gone: z.boolean().optional().describe('It responded with HTTP 410, and receives no more deliveries.'),
  lastAttempt: attemptSchema.optional(),
});
export type WebhookEndpointView = z.infer<typeof endpointViewSchema>;

export const createdEndpointSchema = endpointViewSchema.extend({
  secret: z.string().describe('Verifies the signatures. Returned only at creation.'),
});
export type CreatedWebhookEndpoint = z.infer<typeof createdEndpointSchema>;
