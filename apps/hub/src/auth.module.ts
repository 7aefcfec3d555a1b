import { Module, type DynamicModule } from '@nestjs/common';
import type { Logger } from 'pino';
import { ServiceFactory } from '#services';
import { createAuthenticator } from './auth/authenticator.js';
import type { OidcIssuer } from './auth/oidc-settings.js';
import { LOGGER } from './store.module.js';

export const AUTHENTICATOR = Symbol('authenticator');

@Module({})
export class AuthModule {
  static forRoot(adminToken: string, issuers: OidcIssuer[]): DynamicModule {
    const useFactory = (services: ServiceFactory, log: Logger): unknown =>
      createAuthenticator(services, { adminToken, issuers, log });
    return {
      module: AuthModule,
      providers: [{ provide: AUTHENTICATOR, inject: [ServiceFactory, LOGGER], useFactory }],
    };
  }
}
