import { applyDecorators, HttpCode } from '@nestjs/common';
import { ApiOperation, ApiResponse } from '@nestjs/swagger';
import type { z } from 'zod';

/** Sets a route's status code and OpenAPI operation. `operationId` is public: generated clients use it. */
export function ApiEndpoint(
  operationId: string,
  status: number,
  summary: string,
  schema?: z.ZodType,
): MethodDecorator {
  return applyDecorators(
    HttpCode(status),
    ApiOperation({ operationId, summary }),
    ApiResponse({ status, description: summary, ...(schema && { standardSchema: schema }) }),
  );
}
