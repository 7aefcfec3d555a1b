import type { CallerServices } from '#services';
import type { Store } from '#store';
import type { ChatResponse } from './response.js';

/** The context of one command from a linked user. */
export interface CommandContext {
  session: CallerServices;
  store: Store;
  /** Posts an interim message. A command is limited to five messages. */
  postProgress(response: ChatResponse): Promise<void>;
}
