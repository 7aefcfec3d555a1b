/** Whether `host`, from a URL or a flag, is `localhost` or a loopback address. Performs no DNS lookup. */
export function isLoopback(host: string): boolean {
  return /^(?:localhost|127(?:\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}
