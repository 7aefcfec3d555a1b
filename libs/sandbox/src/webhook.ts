import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Json } from './api-client.js';
import { toBase64, createCertificate } from './certificates.js';
import { listen, LOOPBACK } from './ports.js';

export interface WebhookOptions {
  /** Converts `object` to `apiVersion`. Default: changes only the `apiVersion` field. */
  convert?: (object: Json, apiVersion: string) => Json;
  /** Returns the reason to deny an AdmissionRequest, or undefined to allow it. */
  deny?: (request: Json) => string | undefined;
}

export interface Webhook {
  port: number;
  url: string;
  /** In base64, as a `clientConfig` takes it. */
  caBundle: string;
  /** Every review received, in order. */
  reviews: Json[];
  stop(): void;
}

function buildReviewResponse({ kind, request }: Json, { convert, deny }: WebhookOptions): Json {
  if (kind === 'AdmissionReview') {
    const message = deny?.(request);
    return message ? { allowed: false, status: { message } } : { allowed: true };
  }
  const apiVersion: string = request.desiredAPIVersion;
  return {
    result: { status: 'Success' },
    convertedObjects: request.objects.map((object: Json) => ({
      ...(convert?.(object, apiVersion) ?? object),
      apiVersion,
    })),
  };
}

/** A real conversion and admission webhook, on every path, with a certificate for `hosts`. */
export async function startWebhook(hosts: string[], options: WebhookOptions = {}): Promise<Webhook> {
  const certificate = await createCertificate(hosts);
  const reviews: Json[] = [];
  const server = createServer(certificate, async (request, response) => {
    try {
      const review = (await json(request)) as Json;
      reviews.push(review);
      const { apiVersion, kind } = review;
      const body = {
        apiVersion,
        kind,
        response: { uid: review.request.uid, ...buildReviewResponse(review, options) },
      };
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  const port = await listen(server);
  return {
    port,
    url: `https://${LOOPBACK}:${port}`,
    caBundle: toBase64(certificate.cert),
    reviews,
    stop: () => server.close().closeAllConnections(),
  };
}
