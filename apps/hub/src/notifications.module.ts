import { Module } from '@nestjs/common';
import { startNotifications } from '#notifications';
import { provideBackgroundComponent } from './background-component.js';

@Module({
  providers: [
    provideBackgroundComponent(Symbol('notifications'), async (hub) => ({ stop: startNotifications(hub) })),
  ],
})
export class NotificationsModule {}
