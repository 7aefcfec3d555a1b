import { Body, Controller, Delete, Get, Param, Post, Query } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import { applyResultSchema, auditEntrySchema, toIdentity, identitySchema } from '#model';
import { createdTokenSchema, tokenRequestSchema, tokenViewSchema } from '#model';
import type { ApplyResult, AuditEntry, Identity, CreatedToken, Page, TokenRequest, TokenView } from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import {
  auditQuery,
  createPageSchema,
  pageQuery,
  type AuditQuery,
  type PageQuery,
} from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

@ApiTags('access')
@Controller('api/v1')
export class AccessController {
  @Get('whoami')
  @ApiEndpoint('access_whoami', 200, 'Get the identity and permissions of the caller', identitySchema)
  getIdentity(@CallerSession() session: CallerServices): Identity {
    return toIdentity(session.authorizer.caller);
  }

  @Get('tokens')
  @ApiEndpoint('access_listTokens', 200, 'List tokens, by name', createPageSchema(tokenViewSchema))
  listTokens(
    @CallerSession() session: CallerServices,
    @Query({ schema: pageQuery }) query: PageQuery,
  ): Promise<Page<TokenView>> {
    return session.tokens.list(query);
  }

  @Post('tokens')
  @ApiEndpoint(
    'access_createToken',
    201,
    'Create a token; only this response contains it',
    createdTokenSchema,
  )
  createToken(
    @CallerSession() session: CallerServices,
    @Body({ schema: tokenRequestSchema }) request: TokenRequest,
  ): Promise<CreatedToken> {
    return session.tokens.create(request);
  }

  @Post('tokens/:name/enable')
  @ApiEndpoint('access_enableToken', 200, 'Enable a token that a restore disabled', applyResultSchema)
  enableToken(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<ApplyResult> {
    return session.tokens.enable(name);
  }

  @Delete('tokens/:name')
  @ApiEndpoint('access_revokeToken', 204, 'Revoke a token')
  revokeToken(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<void> {
    return session.tokens.revoke(name);
  }

  @Get('audit')
  @ApiEndpoint(
    'access_audit',
    200,
    'List changes and denials, newest first',
    createPageSchema(auditEntrySchema),
  )
  listAuditEntries(
    @CallerSession() session: CallerServices,
    @Query({ schema: auditQuery }) query: AuditQuery,
  ): Promise<Page<AuditEntry>> {
    return session.audit(query);
  }
}
