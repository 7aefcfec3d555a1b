import { Readable } from 'node:stream';
import { Body, Controller, Get, Put, Query, Res } from '@nestjs/common';
import { ApiBody, ApiConsumes, ApiOperation, ApiResponse, ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import {
  BACKUP_MEDIA_TYPE,
  clusterDiagnosticsSchema,
  diagnosticResultSchema,
  restoreResultSchema,
  UserError,
} from '#model';
import type { ClusterResult, DiagnosticResult, Page, RestoreResult } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { ShutdownSignal } from '../http/shutdown-signal.js';
import { listQuery, createPageSchema, type ListQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

const restoreQuery = z.strictObject({
  replace: z
    .stringbool()
    .default(false)
    .describe('Restore even if that deletes resources missing from the backup.'),
});
type RestoreQuery = z.infer<typeof restoreQuery>;

@ApiTags('upkeep')
@Controller('api/v1')
export class MaintenanceController {
  constructor(private readonly shutdownSignal: ShutdownSignal) {}

  @Get('doctor')
  @ApiEndpoint(
    'upkeep_diagnoseHub',
    200,
    'Check the health of Redis, the workers and their executables',
    createPageSchema(diagnosticResultSchema),
  )
  diagnoseHub(@CallerSession() session: CallerServices): Promise<Page<DiagnosticResult>> {
    return session.overview.diagnose();
  }

  @Get('doctor/clusters')
  @ApiEndpoint(
    'upkeep_diagnoseClusters',
    200,
    'Check connectivity and permissions for up to 100 clusters',
    createPageSchema(clusterDiagnosticsSchema),
  )
  diagnoseClusters(
    @CallerSession() session: CallerServices,
    @Query({ schema: listQuery }) query: ListQuery,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<Page<ClusterResult<DiagnosticResult>>> {
    return this.shutdownSignal.waitUnlessAborted(reply, session.clusterRequests.diagnose(query));
  }

  @Get('backup')
  @ApiOperation({
    operationId: 'upkeep_backUp',
    summary: "Download all stored data, encrypted with the hub's key",
  })
  @ApiResponse({
    status: 200,
    description: 'A backup',
    content: { [BACKUP_MEDIA_TYPE]: { schema: { type: 'string' } } },
  })
  async createBackup(@CallerSession() session: CallerServices, @Res() reply: FastifyReply): Promise<void> {
    const lines = await session.backups.create();
    await reply.type(BACKUP_MEDIA_TYPE).send(Readable.from(lines, { objectMode: false }));
  }

  @Put('backup')
  @ApiConsumes(BACKUP_MEDIA_TYPE)
  @ApiBody({ description: 'A backup', schema: { type: 'string' } })
  @ApiEndpoint(
    'upkeep_restore',
    200,
    "Replace the hub's data with a backup's, and freeze every cluster",
    restoreResultSchema,
  )
  async restoreBackup(
    @CallerSession() session: CallerServices,
    @Query({ schema: restoreQuery }) { replace }: RestoreQuery,
    @Body() file: unknown,
  ): Promise<RestoreResult> {
    if (!(file instanceof Readable))
      throw new UserError('invalid', `Send the backup as ${BACKUP_MEDIA_TYPE}.`);
    // Drains the rest of a rejected upload, or the client would never receive the error response.
    return session.backups
      .restore(file.iterator({ destroyOnReturn: false }), replace)
      .finally(() => file.resume());
  }
}
