import { z } from 'zod';
import { callerSelectorSchema, disabledSchema, roleSchema, userSchema } from './access.js';

export const chatServiceSchema = z.enum(['slack', 'mattermost']);
export type ChatService = z.infer<typeof chatServiceSchema>;

/** Links use user IDs, because user names can be changed and reused. */
const USER_ID_FORMATS: Record<ChatService, [form: RegExp, rule: string]> = {
  slack: [/^[UW][A-Z0-9]{1,30}$/, 'a Slack member ID such as U024BE7LH'],
  mattermost: [/^[a-z0-9]{26}$/, 'a Mattermost user ID, which is 26 letters and digits'],
};

const linkSchema = z.strictObject({
  service: chatServiceSchema,
  id: z.string().max(100).describe("The user's ID in the chat service, not the user name."),
  role: roleSchema,
  selector: callerSelectorSchema.optional(),
  user: userSchema.optional(),
});

export const chatLinkRequestSchema = linkSchema.superRefine(({ service, id }, context) => {
  const [pattern, rule] = USER_ID_FORMATS[service];
  const message = `must be ${rule}. The slash command shows an unlinked user their ID`;
  if (!pattern.test(id)) context.addIssue({ code: 'custom', path: ['id'], message });
});
export type ChatLinkRequest = z.infer<typeof chatLinkRequestSchema>;

export const chatLinkSchema = linkSchema.extend({
  createdBy: z.string(),
  createdAt: z.iso.datetime(),
  disabled: disabledSchema,
});
export type ChatLink = z.infer<typeof chatLinkSchema>;
