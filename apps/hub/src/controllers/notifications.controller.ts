import { Body, Controller, Delete, Get, Param, Post, Query } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import { endpointRequestSchema, endpointViewSchema, createdEndpointSchema } from '#model';
import type { WebhookEndpointRequest, WebhookEndpointView, CreatedWebhookEndpoint, Page } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { createPageSchema, pageQuery, type PageQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('notifications')
@Controller('api/v1/notifications')
export class NotificationsController {
  @Get()
  @ApiEndpoint('notifications_list', 200, 'List webhook endpoints', createPageSchema(endpointViewSchema))
  list(
    @CallerSession() session: CallerServices,
    @Query({ schema: pageQuery }) query: PageQuery,
  ): Promise<Page<WebhookEndpointView>> {
    return session.endpoints.list(query);
  }

  @Post()
  @ApiEndpoint(
    'notifications_create',
    201,
    'Add an endpoint; only this response contains its secret',
    createdEndpointSchema,
  )
  create(
    @CallerSession() session: CallerServices,
    @Body({ schema: endpointRequestSchema }) request: WebhookEndpointRequest,
  ): Promise<CreatedWebhookEndpoint> {
    return session.endpoints.create(request);
  }

  @Delete(':name')
  @ApiEndpoint('notifications_delete', 204, 'Remove an endpoint and drop its pending deliveries')
  delete(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<void> {
    return session.endpoints.delete(name);
  }

  @Post(':name/test')
  @ApiEndpoint('notifications_test', 204, 'Queue a ping for an endpoint')
  sendPing(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<void> {
    return session.endpoints.ping(name);
  }
}
