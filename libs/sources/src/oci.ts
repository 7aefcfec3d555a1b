import { z } from 'zod';
import { buildAuthorization, createStatusError, type GetOptions, type HttpResponse } from '#http';
import { UserError, type ResolvedSource } from '#model';
import { parseJsonResponse, verifyDigest } from './responses.js';
import type { SourceContext } from './source.js';

const MANIFEST_MEDIA_TYPE = 'application/vnd.oci.image.manifest.v1+json';
/** The second is what Helm wrote before 3.7. */
const CHART_LAYERS = ['application/vnd.cncf.helm.chart.content.v1.tar+gzip', 'application/tar+gzip'];

const tagsSchema = z.object({ tags: z.array(z.string()).nullish() });
const tokenSchema = z.object({ token: z.string().optional(), access_token: z.string().optional() });
const manifestSchema = z.object({
  layers: z.array(z.object({ mediaType: z.string(), digest: z.string().regex(/^\w+:\w+$/) })),
});

/** One chart's repository in an OCI registry. A tag cannot contain a "+", so Helm writes "_" for it. */
export class OciRegistry {
  private readonly origin: string;
  private readonly name: string;

  constructor(
    private readonly source: ResolvedSource,
    private readonly context: SourceContext,
  ) {
    const { host, pathname } = new URL(String(source.chart));
    this.origin = `${source.plainHttp ? 'http' : 'https'}://${host === 'docker.io' ? 'registry-1.docker.io' : host}`;
    this.name = pathname.replace(/^\/|\/+$/g, '');
  }

  async listVersions(): Promise<string[]> {
    const address = this.buildUrl('tags/list');
    const tags: string[] = [];
    for await (const page of this.context.http.getPages(address, await this.authenticate(address))) {
      tags.push(...(parseJsonResponse(page, tagsSchema, 'a list of tags').tags ?? []));
    }
    return tags.map((tag) => tag.replaceAll('_', '+'));
  }

  async pullChart(version: string): Promise<Buffer> {
    const { http } = this.context;
    const address = this.buildUrl(`manifests/${version.replaceAll('+', '_')}`);
    const options = await this.authenticate(address);
    const { layers } = parseJsonResponse(await http.get(address, options), manifestSchema, 'an OCI manifest');
    const layer = layers.find(({ mediaType }) => CHART_LAYERS.includes(mediaType));
    if (!layer)
      throw new UserError(
        'invalid',
        `what ${this.source.chart} has under this tag is not a Helm chart. Check the source.`,
      );
    return verifyDigest(await http.get(this.buildUrl(`blobs/${layer.digest}`), options), layer.digest);
  }

  private buildUrl(path: string): string {
    return `${this.origin}/v2/${this.name}/${path}`;
  }

  /** Follows the WWW-Authenticate challenge of a 401. Most registries require a token even for anonymous pulls. */
  private async authenticate(address: string): Promise<GetOptions> {
    const { http, credentials, signal } = this.context;
    const anonymous = { signal, headers: { accept: `${MANIFEST_MEDIA_TYPE}, application/json` } };
    const response = await http.get(address, { ...anonymous, accept: [401] });
    if (response.status === 200) return anonymous;
    const challenge = String(response.headers['www-authenticate']);
    const requiresToken = /^bearer\b/i.test(challenge) && response.url.origin === new URL(this.origin).origin;
    const requestCredentials = requiresToken
      ? { token: await this.fetchToken(challenge, response) }
      : credentials;
    return { ...anonymous, authorization: buildAuthorization(address, requestCredentials) };
  }

  private async fetchToken(challenge: string, challengeResponse: HttpResponse): Promise<string | undefined> {
    const { http, credentials, signal } = this.context;
    const getParameter = (name: string): string | undefined =>
      new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1];
    const realm = getParameter('realm') ?? '';
    const isSafe = URL.canParse(realm) && (realm.startsWith('https://') || this.source.plainHttp);
    if (!isSafe) throw createStatusError(challengeResponse.url.href, challengeResponse);

    const address = new URL(realm);
    const service = getParameter('service');
    if (service) address.searchParams.set('service', service);
    address.searchParams.set('scope', getParameter('scope') ?? `repository:${this.name}:pull`);
    // Token servers accept an access token as the password.
    const { username = 'token', token, password = token } = credentials;
    const response = await http.get(address.href, {
      signal,
      authorization: buildAuthorization(realm, { username, password }),
    });
    const granted = parseJsonResponse(response, tokenSchema, "a registry's token");
    return granted.token ?? granted.access_token;
  }
}
