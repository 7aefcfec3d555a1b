import { expect, onTestFinished, test } from 'vitest';
import { startApi } from './support.js';

// Clients are generated from the document, so a change to the snapshot is a change to the public API.
test('the OpenAPI document has the same operations and schemas', async () => {
  const api = await startApi();
  onTestFinished(() => api.stop());
  const document = await (await fetch(`${api.hub.url}/openapi.json`)).json();
  const isProse = (key, value) => ['description', 'summary'].includes(key) && typeof value === 'string';
  const toLine = (name, value) =>
    `${name} ${JSON.stringify(value, (key, inner) => (isProse(key, inner) ? undefined : inner))}\n`;
  const lines = [
    ...Object.entries(document.paths).flatMap(([path, operations]) =>
      Object.entries(operations).map(([method, operation]) => toLine(`${path} ${method}`, operation)),
    ),
    ...Object.entries(document.components.schemas).map(([name, schema]) => toLine(name, schema)),
  ];
  await expect(lines.sort().join('')).toMatchFileSnapshot('openapi.snap');
});
