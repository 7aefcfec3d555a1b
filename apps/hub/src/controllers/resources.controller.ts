import { Body, Controller, Delete, Get, Param, Post, Put, Query, type Type } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import type { z } from 'zod';
import {
  applyResultSchema,
  autoUpgradeSchema,
  autoUpgradeViewSchema,
  clusterSchema,
  clusterViewSchema,
  productSchema,
  windowSchema,
  windowViewSchema,
  type ApplyResult,
  type Metadata,
  type Page,
} from '#model';
import type { ResourceService, CallerServices } from '#services';
import { CallerSession } from '../http/authentication.js';
import { applyQuery, deleteQuery, listQuery, createPageSchema } from '../http/query-schemas.js';
import type { ApplyQuery, DeleteQuery, ListQuery } from '../http/query-schemas.js';
import { ApiEndpoint } from './api-endpoint.decorator.js';

export const resourceControllers = [
  createResourceController('clusters', clusterSchema, clusterViewSchema, ({ clusters }) => clusters),
  createResourceController('products', productSchema, productSchema, ({ products }) => products),
  createResourceController('windows', windowSchema, windowViewSchema, ({ windows }) => windows),
  createResourceController(
    'auto-upgrades',
    autoUpgradeSchema,
    autoUpgradeViewSchema,
    ({ autoUpgrades }) => autoUpgrades,
  ),
];

function createResourceController<
  Resource extends { metadata: Metadata },
  View extends { metadata: Metadata },
>(
  path: string,
  schema: z.ZodType<Resource>,
  viewSchema: z.ZodType<View>,
  getService: (session: CallerServices) => ResourceService<Resource, View>,
): Type {
  const operationPrefix = path.replace('-u', 'U');
  @ApiTags(path)
  @Controller(`api/v1/${path}`)
  class ResourcesController {
    @Get()
    @ApiEndpoint(`${operationPrefix}_list`, 200, `List ${path}, by name`, createPageSchema(viewSchema))
    list(
      @CallerSession() session: CallerServices,
      @Query({ schema: listQuery }) query: ListQuery,
    ): Promise<Page<View>> {
      return getService(session).list(query);
    }

    @Post()
    @ApiEndpoint(
      `${operationPrefix}_create`,
      201,
      'Create a resource, unless a different one has its name',
      applyResultSchema,
    )
    create(
      @CallerSession() session: CallerServices,
      @Body({ schema }) resource: Resource,
    ): Promise<ApplyResult> {
      return getService(session).create(resource);
    }

    @Get(':name')
    @ApiEndpoint(`${operationPrefix}_get`, 200, 'Get a resource', viewSchema)
    get(@CallerSession() session: CallerServices, @Param('name') name: string): Promise<View> {
      return getService(session).get(name);
    }

    @Put(':name')
    @ApiEndpoint(`${operationPrefix}_apply`, 200, 'Create or replace a resource', applyResultSchema)
    apply(
      @CallerSession() session: CallerServices,
      @Param('name') name: string,
      @Body({ schema }) resource: Resource,
      @Query({ schema: applyQuery }) query: ApplyQuery,
    ): Promise<ApplyResult> {
      return getService(session).apply(name, resource, query);
    }

    @Delete(':name')
    @ApiEndpoint(`${operationPrefix}_delete`, 204, 'Delete a resource; no cluster is touched')
    delete(
      @CallerSession() session: CallerServices,
      @Param('name') name: string,
      @Query({ schema: deleteQuery }) query: DeleteQuery,
    ): Promise<void> {
      return getService(session).delete(name, query);
    }
  }
  return ResourcesController;
}
