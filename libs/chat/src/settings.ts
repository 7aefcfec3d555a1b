import { UserError } from '#model';

export interface ChatSettings {
  /** For commands over HTTP. */
  signingSecret?: string;
  /** For commands over Socket Mode. */
  appToken?: string;
  /** For the rollouts' messages. */
  botToken?: string;
  /** For the messages of rollouts that were not started in a channel. */
  channel?: string;
  slackApi?: string;
  /** One for each team's slash command. */
  mattermostTokens: string[];
}

/** Error messages omit the values, most of which are secrets. */
export function readChatSettings(env: NodeJS.ProcessEnv): ChatSettings {
  const readVariable = (name: string, pattern = /^\S+$/, description = 'one word'): string | undefined => {
    const value = env[name]?.trim() || undefined;
    if (value === undefined || pattern.test(value)) return value;
    throw new UserError('invalid', `${name} must be ${description}.`);
  };
  const settings = {
    signingSecret: readVariable('FLEETSTEP_SLACK_SIGNING_SECRET'),
    appToken: readVariable(
      'FLEETSTEP_SLACK_APP_TOKEN',
      /^xapp-\S+$/,
      'an app-level token, which starts with xapp-',
    ),
    botToken: readVariable('FLEETSTEP_SLACK_BOT_TOKEN', /^xoxb-\S+$/, 'a bot token, which starts with xoxb-'),
    channel: readVariable(
      'FLEETSTEP_SLACK_CHANNEL',
      /^[CG][A-Z0-9]+$/,
      "a channel's ID such as C024BE91L, not its name",
    ),
    slackApi: readVariable(
      'FLEETSTEP_SLACK_API_URL',
      /^https?:\/\/\S+$/,
      'a URL such as https://slack-gov.com/api/',
    ),
    mattermostTokens:
      readVariable(
        'FLEETSTEP_MATTERMOST_TOKEN',
        /^[^\s,]+(?:, ?[^\s,]+)*$/,
        'a token, or several joined by commas',
      )?.split(/, ?/) ?? [],
  };
  if (settings.channel && !settings.botToken) {
    throw new UserError(
      'invalid',
      'FLEETSTEP_SLACK_CHANNEL needs FLEETSTEP_SLACK_BOT_TOKEN, to post there. Set both.',
    );
  }
  return settings;
}
