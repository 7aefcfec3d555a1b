import { Body, Controller, Get, Param, Post, Query, Res } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { discoveryResultSchema, nameSchema, operatorChangeSchema, operatorsResultSchema } from '#model';
import type { ClusterResult, DiscoveredInstallation, OperatorChange, OperatorView, Page } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { ShutdownSignal } from '../http/shutdown-signal.js';
import { discoveryQuery, operatorsQuery, createPageSchema, setOperatorQuery } from '../http/query-schemas.js';
import type { DiscoveryQuery, OperatorsQuery, SetOperatorQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('clusters')
@Controller('api/v1')
export class ClusterRequestsController {
  constructor(private readonly shutdownSignal: ShutdownSignal) {}

  @Get('discovery')
  @ApiEndpoint(
    'calls_discover',
    200,
    'Discover the presets and Helm releases on up to 100 clusters',
    createPageSchema(discoveryResultSchema),
  )
  discover(
    @CallerSession() session: CallerServices,
    @Query({ schema: discoveryQuery }) query: DiscoveryQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Page<ClusterResult<DiscoveredInstallation>>> {
    return this.shutdownSignal.waitUnlessAborted(reply, session.clusterRequests.discover(query));
  }

  @Get('operators')
  @ApiEndpoint(
    'calls_operators',
    200,
    'List the OpenShift operators of up to 100 clusters',
    createPageSchema(operatorsResultSchema),
  )
  listOperators(
    @CallerSession() session: CallerServices,
    @Query({ schema: operatorsQuery }) query: OperatorsQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Page<ClusterResult<OperatorView>>> {
    return this.shutdownSignal.waitUnlessAborted(reply, session.clusterRequests.listOperators(query));
  }

  @Post('operators/:name')
  @ApiEndpoint(
    'calls_setOperator',
    200,
    'Change an operator on up to 100 clusters; send `continue` for the next',
    createPageSchema(operatorsResultSchema),
  )
  setOperator(
    @CallerSession() session: CallerServices,
    @Param('name', { schema: nameSchema }) name: string,
    @Query({ schema: setOperatorQuery }) query: SetOperatorQuery,
    @Body({ schema: operatorChangeSchema }) change: OperatorChange,
  ): Promise<Page<ClusterResult<OperatorView>>> {
    return session.clusterRequests.setOperator(name, change, query);
  }
}
