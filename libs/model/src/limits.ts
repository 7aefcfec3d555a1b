const MiB = 1024 * 1024;

export const LIMITS = {
  releaseBytes: 128 * MiB,
  downloadBytes: 256 * MiB,
  releaseObjects: 20_000,
  resourceBytes: 4 * MiB,
  yamlDepth: 200,
  clusters: 100_000,
} as const;
