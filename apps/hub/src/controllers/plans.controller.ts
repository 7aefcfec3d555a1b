import { Body, Controller, Get, Param, Post, Query, Res } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { planRequestSchema, planSchema, type Plan, type PlanRequest } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { ShutdownSignal } from '../http/shutdown-signal.js';
import { waitQuery, type WaitQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('plans')
@Controller('api/v1/plans')
export class PlansController {
  constructor(private readonly shutdownSignal: ShutdownSignal) {}

  @Post()
  @ApiEndpoint('plans_create', 202, 'Plan a rollout; nothing is written to a cluster', planSchema)
  create(
    @CallerSession() session: CallerServices,
    @Body({ schema: planRequestSchema }) request: PlanRequest,
    @Query({ schema: waitQuery }) { wait }: WaitQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Plan> {
    return this.shutdownSignal.waitUnlessAborted(
      reply,
      session.rollouts.createPlan(request, Math.round(wait * 1000)),
    );
  }

  @Get(':id')
  @ApiEndpoint('plans_get', 200, 'Read a plan', planSchema)
  get(
    @CallerSession() session: CallerServices,
    @Param('id') id: string,
    @Query({ schema: waitQuery }) { wait }: WaitQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Plan> {
    return this.shutdownSignal.waitUnlessAborted(
      reply,
      session.rollouts.getPlan(id, Math.round(wait * 1000)),
    );
  }
}
