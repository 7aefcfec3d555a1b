import { Module, type DynamicModule } from '@nestjs/common';
import type { Chat } from '#chat';
import type { NotifierDependencies } from '#notifications';
import { provideBackgroundComponent } from './background-component.js';

export const CHAT = Symbol('chat');

export type ChatStarter = (hub: NotifierDependencies) => Promise<Chat | undefined>;

/** Imports the chat lib only if `env` has a Slack or Mattermost setting. Throws if a setting is invalid. */
export async function loadChat(env: NodeJS.ProcessEnv): Promise<ChatStarter> {
  if (!Object.keys(env).some((name) => /^FLEETSTEP_(?:SLACK|MATTERMOST)_/.test(name) && env[name]))
    return async () => undefined;
  const { readChatSettings, startChat } = await import('#chat');
  const settings = readChatSettings(env);
  return (hub) => startChat(hub, settings);
}

@Module({})
export class ChatModule {
  static forRoot(startChat: ChatStarter): DynamicModule {
    return { module: ChatModule, providers: [provideBackgroundComponent(CHAT, startChat)] };
  }
}
