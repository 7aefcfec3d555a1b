import { ValidationError, type ValidationIssue, type ResolvedProduct } from '#model';
import { compareVersions, isMinor, isVersion } from '#versions';

/** An invalid version name would match nothing, so a release listed in `skip` would be rolled out. */
export function checkVersionNames({ skip, assumeVersion, parts, versions }: ResolvedProduct): void {
  const invalid = skip.findIndex((name) => !isVersion(name) && !isMinor(name));
  if (invalid >= 0)
    throwInvalidField(['skip', invalid], 'must be a version such as v1.4.1, or a minor such as 1.4');
  if (assumeVersion !== undefined && !isVersion(assumeVersion)) {
    throwInvalidField(['assumeVersion'], 'must be a version such as v1.4.1');
  }
  const invalidIndex = Array.isArray(versions) ? versions.findIndex((name) => !isVersion(name)) : -1;
  if (invalidIndex >= 0) throwInvalidField(['versions', invalidIndex], 'must be a version such as v1.4.1');
  for (const { source } of parts) checkReleaseNames(source.releases);
}

function checkReleaseNames(releases: Record<string, string>): void {
  const names = Object.keys(releases);
  const invalid = names.find((name) => !isVersion(name));
  if (invalid !== undefined)
    throwInvalidField(['source'], `"${invalid}" is not a version such as v1.4.1; rename or remove it`);

  names.sort(compareVersions).forEach((name, index) => {
    const before = names[index - 1];
    if (before && compareVersions(before, name) === 0 && releases[before] !== releases[name]) {
      throwInvalidField(
        ['source'],
        `${before} and ${name} are one version, but differ in content; remove one`,
      );
    }
  });
}

function throwInvalidField(path: ValidationIssue['path'], message: string): never {
  throw new ValidationError([{ path: ['spec', ...path], message }]);
}
