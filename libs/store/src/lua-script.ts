import { createHash } from 'node:crypto';
import type { ChainableCommander, Redis } from 'ioredis';

type Argument = string | number | Buffer;
export type LuaScript = <Reply>(redis: Redis, keys: string[], values: Argument[]) => Promise<Reply>;

/** A Lua script. ioredis sends its text once per connection, and its hash after that. */
export function defineScript(lua: string): LuaScript {
  const name = `lua${createHash('sha1').update(lua).digest('hex')}`;
  return <Reply>(redis: Redis, keys: string[], values: Argument[]) => {
    if (!(name in redis)) redis.defineCommand(name, { lua });
    const command = Reflect.get(redis, name) as (...commandArguments: unknown[]) => Promise<Reply>;
    return command.call(redis, keys.length, keys, values);
  };
}

/** Throws the first command error: ioredis resolves a transaction or pipeline even if its commands fail. */
export async function executeCommands(commands: ChainableCommander): Promise<unknown[]> {
  return ((await commands.exec()) ?? []).map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}
