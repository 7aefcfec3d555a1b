import { Controller, Get, Query, Res } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { versionViewSchema, type Page, type VersionView } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { ShutdownSignal } from '../http/shutdown-signal.js';
import { createPageSchema, versionsQuery, type VersionsQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('versions')
@Controller('api/v1/versions')
export class VersionsController {
  constructor(private readonly shutdownSignal: ShutdownSignal) {}

  @Get()
  @ApiEndpoint(
    'versions_list',
    200,
    'List installed versions; the limit counts clusters',
    createPageSchema(versionViewSchema),
  )
  list(
    @CallerSession() session: CallerServices,
    @Query({ schema: versionsQuery }) query: VersionsQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Page<VersionView>> {
    return this.shutdownSignal.waitUnlessAborted(reply, session.versions.list(query));
  }
}
