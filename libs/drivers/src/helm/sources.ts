import { RefusalError } from '#model';
import type { ObjectTemplate } from '#objects';
import type { Chart } from './chart.js';
import { getSourceKey, type SourcePaths } from './manifest.js';

/** Adds the data for the `missing-file` check. A template that exists and renders nothing is disabled, not missing. */
export function withSources(
  templates: ObjectTemplate[],
  paths: SourcePaths,
  chart?: Chart,
): ObjectTemplate[] {
  const statuses = [...(chart?.files ?? [])]
    .filter(([path]) => path.startsWith('templates/'))
    .map(([path, content]) => [path, { isEmpty: isEmptyTemplate(content) }] as const);
  const summary = chart && { files: new Map(statuses) };
  return templates.map((template) => ({
    ...template,
    file: paths.get(getSourceKey(template.object)),
    summary,
  }));
}

/** Explains a rendering failure if a template of the installed release has become something like an error page. */
export function findBrokenTemplate(
  { files, version }: Chart,
  installed: SourcePaths,
): RefusalError | undefined {
  const [objectName, path] =
    installed
      .entries()
      .find(([, source]) => isEmptyTemplate(files.get(source)) && hasContent(files.get(source))) ?? [];
  if (!path) return undefined;
  const message = `${objectName} comes from ${path}, which is not a manifest in ${version}. Restore the file, or \`skip\` this release.`;
  return new RefusalError({ code: 'missing-file', message });
}

/** True if the template has neither an object nor an action that could render one. */
function isEmptyTemplate(content: Buffer | undefined): boolean {
  return !/\{\{|\bkind"?\s*:/.test(String(content ?? ''));
}

function hasContent(content: Buffer | undefined): boolean {
  return /^\s*(?!---)[^#\s]/m.test(String(content ?? ''));
}
