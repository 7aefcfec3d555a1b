import { UserError } from '#model';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function decodeText(content: Buffer, path: string): string {
  try {
    return utf8.decode(content);
  } catch {
    throw new UserError('invalid', `${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}
