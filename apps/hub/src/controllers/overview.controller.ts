import { Body, Controller, Get, Put, Query, Res } from '@nestjs/common';
import { ApiResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { calendarEntrySchema, fleetRowSchema, logLevelRequestSchema, logLevelSchema } from '#model';
import type { CalendarEntry, FleetRow, LogLevel, LogLevelRequest, Page } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { listQuery, createPageSchema, type ListQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

const calendarQuery = z.strictObject({
  from: z.iso.datetime({ offset: true }).optional().describe('Default: now.'),
  days: z.coerce.number().int().min(1).max(32).default(7),
});
type CalendarQuery = z.infer<typeof calendarQuery>;

@ApiTags('overview')
@Controller()
export class OverviewController {
  @Get('api/v1/fleet')
  @ApiEndpoint(
    'overview_fleet',
    200,
    'List clusters, each with its last observed products',
    createPageSchema(fleetRowSchema),
  )
  listFleet(
    @CallerSession() session: CallerServices,
    @Query({ schema: listQuery }) query: ListQuery,
  ): Promise<Page<FleetRow>> {
    return session.overview.listFleet(query);
  }

  @Get('api/v1/calendar')
  @ApiEndpoint(
    'overview_calendar',
    200,
    'List the periods in which each Window is open or frozen',
    createPageSchema(calendarEntrySchema),
  )
  getCalendar(
    @CallerSession() session: CallerServices,
    @Query({ schema: calendarQuery }) { from, days }: CalendarQuery,
  ): Promise<Page<CalendarEntry>> {
    return session.overview.getCalendar(from ? Date.parse(from) : Date.now(), days);
  }

  @Get('api/v1/log-level')
  @ApiEndpoint('overview_logLevel', 200, 'Get the log level override', logLevelSchema)
  getLogLevel(@CallerSession() session: CallerServices): Promise<LogLevel> {
    return session.overview.getLogLevel();
  }

  @Put('api/v1/log-level')
  @ApiEndpoint(
    'overview_setLogLevel',
    200,
    'Temporarily override the log level of all hubs and workers',
    logLevelSchema,
  )
  setLogLevel(
    @CallerSession() session: CallerServices,
    @Body({ schema: logLevelRequestSchema }) request: LogLevelRequest,
  ): Promise<LogLevel> {
    return session.overview.setLogLevel(request);
  }

  @Get('metrics')
  @ApiOperation({ operationId: 'overview_metrics', summary: 'Metrics for Prometheus' })
  @ApiResponse({
    status: 200,
    description: 'The metrics',
    content: { 'text/plain': { schema: { type: 'string' } } },
  })
  async getMetrics(
    @CallerSession() session: CallerServices,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<string> {
    const text = await session.overview.getMetrics();
    void reply.type(METRICS_TYPE);
    return text;
  }
}
