import { Body, Controller, Delete, Get, Param, Post, Query } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import { applyResultSchema, chatLinkRequestSchema, chatLinkSchema, chatServiceSchema } from '#model';
import type { ApplyResult, ChatLink, ChatLinkRequest, ChatService, Page } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { createPageSchema, pageQuery, type PageQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('chat')
@Controller('api/v1/chat-links')
export class ChatLinksController {
  @Get()
  @ApiEndpoint('chatLinks_list', 200, 'List linked chat users', createPageSchema(chatLinkSchema))
  list(
    @CallerSession() session: CallerServices,
    @Query({ schema: pageQuery }) query: PageQuery,
  ): Promise<Page<ChatLink>> {
    return session.chatLinks.list(query);
  }

  @Post()
  @ApiEndpoint('chatLinks_link', 200, 'Grant or replace the role of a chat user', applyResultSchema)
  link(
    @CallerSession() session: CallerServices,
    @Body({ schema: chatLinkRequestSchema }) request: ChatLinkRequest,
  ): Promise<ApplyResult> {
    return session.chatLinks.link(request);
  }

  @Post(':service/:id/enable')
  @ApiEndpoint('chatLinks_enable', 200, 'Enable a link that a restore disabled', applyResultSchema)
  enable(
    @CallerSession() session: CallerServices,
    @Param('service', { schema: chatServiceSchema }) service: ChatService,
    @Param('id') id: string,
  ): Promise<ApplyResult> {
    return session.chatLinks.enable(service, id);
  }

  @Delete(':service/:id')
  @ApiEndpoint('chatLinks_unlink', 204, 'Revoke the role of a chat user')
  unlink(
    @CallerSession() session: CallerServices,
    @Param('service', { schema: chatServiceSchema }) service: ChatService,
    @Param('id') id: string,
  ): Promise<void> {
    return session.chatLinks.unlink(service, id);
  }
}
