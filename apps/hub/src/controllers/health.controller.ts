import { Controller, Get } from '@nestjs/common';
import { ApiTags } from '@nestjs/swagger';
import { z } from 'zod';
import { UserError } from '#model';
import { Store } from '#store';
import { ApiEndpoint } from './api-endpoint.decorator.js';

const healthStatusSchema = z.object({ status: z.literal('ok') });
type HealthStatus = z.infer<typeof healthStatusSchema>;

@ApiTags('health')
@Controller()
export class HealthController {
  constructor(private readonly store: Store) {}

  @Get('healthz')
  @ApiEndpoint('health_alive', 200, 'The process is alive', healthStatusSchema)
  checkLiveness(): HealthStatus {
    return { status: 'ok' };
  }

  @Get('readyz')
  @ApiEndpoint('health_ready', 200, 'The hub can reach Redis', healthStatusSchema)
  async checkReadiness(): Promise<HealthStatus> {
    if (await this.store.isReady()) return { status: 'ok' };
    throw new UserError('unavailable', 'The hub cannot reach Redis. Check that it runs.');
  }
}
