import type { ReleaseStore } from '#apply';
import { type Part, RefusalError, type ReleaseFiles } from '#model';
import { parseDocuments, getValueAt } from '#objects';
import { compareVersions, isVersion } from '#versions';

export interface ChartLoader extends ReleaseStore {
  files(part: Part, version: string, digest?: string): Promise<ReleaseFiles>;
}

export interface Chart {
  name: string;
  version: string;
  /** Paths are relative to the directory of Chart.yaml. */
  files: ReleaseFiles;
}

export function isSameVersion(a: string, b: string): boolean {
  return isVersion(a) && isVersion(b) && compareVersions(a, b) === 0;
}

/** Whether `version` is the placeholder in Chart.yaml that `helm package --version` replaces. */
export const isPlaceholder = (version: string): boolean => /^v?0\.0\.0$/.test(version);

/** Loads the release's chart, at any directory depth. */
export async function loadChart(charts: ChartLoader, part: Part, version: string): Promise<Chart> {
  const throwRefusal = (cause: string): never => {
    throw new RefusalError({ code: 'invalid-object', message: `Release ${version}: ${cause}` });
  };
  const releaseFiles = await charts.files(part, version);
  const roots = [...releaseFiles.keys()]
    .filter((path) => /(?:^|\/)Chart\.yaml$/.test(path))
    .map((path) => path.slice(0, -'Chart.yaml'.length));
  const outermost = roots.filter((root) => !roots.some((other) => other !== root && root.startsWith(other)));
  const [
    root = throwRefusal('it contains no Chart.yaml. Unpack its chart there, as `helm pull --untar` does.'),
  ] = outermost;
  if (outermost.length > 1)
    throwRefusal(`it contains several charts (${outermost.slice(0, 5).join(', ')}). Keep one.`);

  const files = new Map(
    [...releaseFiles].flatMap(([path, content]) =>
      path.startsWith(root) ? [[path.slice(root.length), content] as const] : [],
    ),
  );
  const text = String(files.get('Chart.yaml'));
  let metadata: unknown;
  try {
    metadata = parseDocuments(text, 'Chart.yaml').find(Boolean);
  } catch (error) {
    throwRefusal((error as Error).message);
  }
  const [name = '', chartVersion = ''] = ['name', 'version'].map((field) =>
    String(getValueAt(metadata, field) ?? ''),
  );
  if (isPlaceholder(chartVersion))
    files.set('Chart.yaml', Buffer.from(JSON.stringify({ ...(metadata as object), version })));
  else if (!isSameVersion(chartVersion, version))
    throwRefusal(
      `its Chart.yaml has version "${chartVersion}", which is what Helm would record. Use that as the release's version.`,
    );
  return { name, version, files };
}
