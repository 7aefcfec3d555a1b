import semverCompare from 'semver/functions/compare.js';
import semverValid from 'semver/functions/valid.js';
import { z } from 'zod';
import { UserError, type VersionAvailability } from '#model';
import { compareVersions, isVersion, getMinor, satisfiesRange } from '#versions';

interface KdmQuery {
  /** The file's name, for messages. */
  name: string;
  distribution: 'rke' | 'k3s' | 'rke2';
  rancher?: string;
}

type SupportStatus = 'supported' | 'unsupported' | 'absent';

const boundSchema = z.string().nullish();

const rkeSchema = z.object({
  K8sVersionRKESystemImages: z.record(z.string(), z.unknown()),
  K8sVersionInfo: z
    .record(
      z.string(),
      z.object({
        minRancherVersion: boundSchema,
        maxRancherVersion: boundSchema,
        deprecateRancherVersion: boundSchema,
      }),
    )
    .nullish(),
});

const channelServerSchema = z.object({
  releases: z.array(
    z.object({
      version: z.string(),
      minChannelServerVersion: boundSchema,
      maxChannelServerVersion: boundSchema,
    }),
  ),
  channels: z.array(z.object({ name: z.string(), latest: boundSchema })).nullish(),
  appDefaults: z
    .array(
      z.object({
        appName: z.string(),
        defaults: z.array(z.object({ appVersion: z.string(), defaultVersion: z.string() })),
      }),
    )
    .nullish(),
});

/** Returns the versions in Rancher's kontainer-driver-metadata: a data.json, or a channels file. */
export function getKdmVersions(document: unknown, query: KdmQuery): VersionAvailability {
  const { name, distribution, rancher } = query;
  const availability =
    distribution === 'rke' ? getRkeVersions(document, query) : getChannelServerVersions(document, query);
  if (availability.versions?.length) return availability;
  throw new UserError(
    'invalid',
    `${name} has no release of ${distribution}${rancher ? ` for Rancher ${rancher}` : ''}. Check distribution and rancher, and the file's branch.`,
  );
}

function toAvailability(statuses: (readonly [string, SupportStatus])[]): VersionAvailability {
  const filterVersions = (predicate: (status: SupportStatus) => boolean): string[] => [
    ...new Set(statuses.filter(([, status]) => predicate(status)).map(([version]) => version)),
  ];
  const supported = filterVersions((status) => status === 'supported');
  return {
    exclusive: true,
    versions: filterVersions((status) => status !== 'absent'),
    // A release may be listed twice, with other bounds.
    unsupported: filterVersions((status) => status === 'unsupported').filter(
      (version) => !supported.includes(version),
    ),
  };
}

function parseMetadata<Data>(
  schema: z.ZodType<Data>,
  document: unknown,
  { name, distribution }: KdmQuery,
): Data {
  const { data, error } = schema.safeParse(document);
  if (!error) return data;
  const files = {
    rke: 'data.json',
    k3s: 'data.json or channels.yaml',
    rke2: 'data.json or channels-rke2.yaml',
  };
  const field = error.issues[0]?.path.join('.') || 'its content';
  throw new UserError(
    'invalid',
    `${name} is not Rancher's metadata for ${distribution}: ${field} is missing or malformed. Name a ${files[distribution]} that has ${distribution}.`,
  );
}

/** Bounds are given for a release and for its minor. One that is missing restricts nothing. */
function getRkeVersions(document: unknown, query: KdmQuery): VersionAvailability {
  const { K8sVersionRKESystemImages: images, K8sVersionInfo: info } = parseMetadata(
    rkeSchema,
    document,
    query,
  );
  const { rancher } = query;
  const getSupportStatus = (version: string): SupportStatus => {
    if (!rancher || !isVersion(version)) return 'supported';
    const entries = [info?.[version] ?? [], info?.[`v${getMinor(version)}`] ?? []].flat();
    const compareToBound = (limit?: string | null): number => (limit ? compareLoosely(rancher, limit) : NaN);
    if (
      entries.some(
        (item) =>
          compareToBound(item.minRancherVersion) < 0 || compareToBound(item.deprecateRancherVersion) >= 0,
      )
    ) {
      return 'absent';
    }
    return entries.some((item) => compareToBound(item.maxRancherVersion) > 0) ? 'unsupported' : 'supported';
  };
  return toAvailability(Object.keys(images).map((version) => [version, getSupportStatus(version)]));
}

/** A release is available only if it has both bounds. */
function getChannelServerVersions(document: unknown, query: KdmQuery): VersionAvailability {
  const { distribution } = query;
  const section = (document as Record<string, unknown> | undefined)?.[distribution] ?? document;
  const { releases, channels, appDefaults } = parseMetadata(channelServerSchema, section, query);
  const rancher = toSemver(query.rancher);
  const statuses = releases
    .filter(({ version }) => version.includes(distribution))
    .map(({ version, minChannelServerVersion, maxChannelServerVersion }): [string, SupportStatus] => {
      if (!rancher) return [version, 'supported'];
      const [min, max] = [toSemver(minChannelServerVersion), toSemver(maxChannelServerVersion)];
      if (!min || !max || semverCompare(rancher, min) < 0) return [version, 'absent'];
      return [version, semverCompare(rancher, max) > 0 ? 'unsupported' : 'supported'];
    });

  const range = appDefaults
    ?.find(({ appName }) => appName === 'rancher')
    ?.defaults.findLast(({ appVersion }) => rancher && satisfiesRange(rancher, appVersion))?.defaultVersion;
  const preferred = statuses
    .flatMap(([version, status]) =>
      status === 'supported' && range && satisfiesRange(version, range) ? [version] : [],
    )
    .sort(compareVersions)
    .at(-1);
  const channelHeads = (channels ?? []).flatMap(({ name, latest }) =>
    latest && isVersion(latest) ? [[name, latest]] : [],
  );
  return {
    ...toAvailability(statuses),
    channels: { ...Object.fromEntries(channelHeads), ...(preferred && { default: preferred }) },
  };
}

/** Missing numbers are zero. */
function toSemver(text?: string | null): string | null {
  const [, numbers = '', suffix = ''] = /^v?(\d+(?:\.\d+){0,2})([-+].*)?$/.exec(text?.trim() ?? '') ?? [];
  return semverValid([...numbers.split('.'), 0, 0].slice(0, 3).join('.') + suffix);
}

const PRERELEASE_ORDER = ['dev', 'alpha', 'beta', 'rc', ''];

/** As Rancher compares for RKE: missing numbers are zero, and dev, alpha, beta and rc come before a release. */
function compareLoosely(a: string, b: string): number {
  const getSortKey = (text: string): number[] => {
    const [, numbers = '', stage = '', count = ''] = /^v?([\d.]*)-?([a-z]*)[-.]?(\d*)/i.exec(text) ?? [];
    const [major = 0, minor = 0, patch = 0] = numbers.split('.').map(Number);
    return [major, minor, patch, PRERELEASE_ORDER.indexOf(stage.toLowerCase()), Number(count)];
  };
  const right = getSortKey(b);
  return getSortKey(a).reduce((order, value, index) => order || value - (right[index] ?? 0), 0);
}
