import { Body, Controller, Get, Param, Post, Put } from '@nestjs/common';
import { ApiBody, ApiConsumes, ApiTags } from '@nestjs/swagger';
import { z } from 'zod';
import {
  digestSchema,
  releaseContentSchema,
  releaseListSchema,
  UserError,
  type ReleaseContent,
  type ReleaseList,
} from '#model';
import type { CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

const digestsSchema = z.strictObject({ digests: z.array(digestSchema).max(50_000) });

@ApiTags('releases')
@Controller('api/v1')
export class ReleasesController {
  @Post('releases/missing')
  @ApiEndpoint(
    'releases_missing',
    200,
    'List the digests that have not been uploaded',
    z.object({ missing: z.array(digestSchema) }),
  )
  async missing(
    @CallerSession() session: CallerServices,
    @Body({ schema: digestsSchema }) body: { digests: string[] },
  ): Promise<{ missing: string[] }> {
    return { missing: await session.releases.findMissing(body.digests) };
  }

  @Put('releases/:digest')
  @ApiConsumes('application/gzip')
  @ApiBody({ description: 'gzip of {"files": {PATH: BASE64}}', schema: { type: 'string', format: 'binary' } })
  @ApiEndpoint('releases_upload', 204, 'Upload a release under the SHA-256 of its JSON')
  upload(
    @CallerSession() session: CallerServices,
    @Param('digest') digest: string,
    @Body() bundle: unknown,
  ): Promise<void> {
    if (!Buffer.isBuffer(bundle)) throw new UserError('invalid', 'Send the release as application/gzip.');
    return session.releases.upload(digest, bundle);
  }

  @Get('products/:name/releases')
  @ApiEndpoint(
    'releases_list',
    200,
    'List the available releases of a product, oldest first',
    releaseListSchema,
  )
  list(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<ReleaseList> {
    return session.releases.list(name);
  }

  @Get('products/:name/releases/:version')
  @ApiEndpoint(
    'releases_content',
    200,
    "Get a release's content; a worker downloads it if necessary",
    releaseContentSchema,
  )
  getContent(
    @CallerSession() session: CallerServices,
    @Param('name') name: string,
    @Param('version') version: string,
  ): Promise<ReleaseContent> {
    return session.releases.getContent(name, version);
  }
}
