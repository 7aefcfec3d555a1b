import { Body, Controller, Delete, Get, Param, Post, Query, Req, Res } from '@nestjs/common';
import { ApiBody, ApiHeader, ApiProduces, ApiTags } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import {
  approvalRequestSchema,
  clusterStatusSchema,
  rolloutActionSchema,
  rolloutSchema,
  rolloutUpdateSchema,
  rolloutViewSchema,
  type ApprovalRequest,
  type ClusterStatus,
  type Page,
  type Rollout,
  type RolloutAction,
  type RolloutView,
} from '#model';
import type { CallerServices } from '#services';
import { CallerSession, registerEventStream } from '../http/authentication.js';
import { parseLastEventId, sendEvents } from '../http/event-stream.js';
import { ShutdownSignal } from '../http/shutdown-signal.js';
import { createPageSchema, rolloutClustersQuery, rolloutsQuery, startQuery } from '../http/query-schemas.js';
import type { RolloutClustersQuery, RolloutsQuery, StartQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('rollouts')
@Controller('api/v1/rollouts')
export class RolloutsController {
  constructor(private readonly shutdownSignal: ShutdownSignal) {}

  @Get()
  @ApiEndpoint('rollouts_list', 200, 'List rollouts, by name', createPageSchema(rolloutViewSchema))
  list(
    @CallerSession() session: CallerServices,
    @Query({ schema: rolloutsQuery }) query: RolloutsQuery,
  ): Promise<Page<RolloutView>> {
    return session.rollouts.list(query);
  }

  @Post()
  @ApiEndpoint(
    'rollouts_create',
    202,
    'Start a rollout; repeating the request has no effect',
    rolloutViewSchema,
  )
  async create(
    @CallerSession() session: CallerServices,
    @Body({ schema: rolloutSchema }) rollout: Rollout,
    @Query({ schema: startQuery }) { plan }: StartQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<RolloutView> {
    const { view, result } = await session.rollouts.create(rollout, plan);
    reply.headers({ Location: `/api/v1/rollouts/${view.metadata.name}`, 'Fleetstep-Result': result });
    return view;
  }

  @Get(':name')
  @ApiEndpoint('rollouts_get', 200, 'Read a rollout', rolloutViewSchema)
  get(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<RolloutView> {
    return session.rollouts.get(name);
  }

  @Delete(':name')
  @ApiEndpoint('rollouts_delete', 204, "Delete a rollout's record; no cluster is touched")
  delete(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<void> {
    return session.rollouts.delete(name);
  }

  @Get(':name/clusters')
  @ApiEndpoint('rollouts_clusters', 200, "List a rollout's clusters", createPageSchema(clusterStatusSchema))
  listClusters(
    @CallerSession() session: CallerServices,
    @Param('name') name: string,
    @Query({ schema: rolloutClustersQuery }) query: RolloutClustersQuery,
  ): Promise<Page<ClusterStatus>> {
    return session.rollouts.listClusters(name, query);
  }

  @Get(':name/events')
  @ApiHeader({ name: 'Last-Event-ID', required: false, description: 'Resume after this event.' })
  @ApiProduces('text/event-stream')
  @ApiEndpoint(
    'rollouts_events',
    200,
    'Server-sent events; the first contains every cluster',
    rolloutUpdateSchema,
  )
  async streamEvents(
    @CallerSession() session: CallerServices,
    @Param('name') name: string,
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const signal = registerEventStream(request, this.shutdownSignal.createRequestSignal(reply));
    await sendEvents(reply, await session.rollouts.watch(name, signal, parseLastEventId(request)), signal);
  }

  @Post(':name/approve')
  @ApiBody({ required: false })
  @ApiEndpoint('rollouts_approve', 200, 'Approve a stage', rolloutViewSchema)
  approve(
    @CallerSession() session: CallerServices,
    @Param('name') name: string,
    @Body({ schema: approvalRequestSchema.optional() }) request: ApprovalRequest = {},
  ): Promise<RolloutView> {
    return session.rollouts.approve(name, request);
  }

  @Post(':name/:action')
  @ApiEndpoint('rollouts_act', 200, 'Pause, resume, abort, retry or roll back', rolloutViewSchema)
  runAction(
    @CallerSession() session: CallerServices,
    @Param('name') name: string,
    @Param('action', { schema: rolloutActionSchema }) action: RolloutAction,
  ): Promise<RolloutView> {
    return session.rollouts.applyAction(name, action);
  }
}
