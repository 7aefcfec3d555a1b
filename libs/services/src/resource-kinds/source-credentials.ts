import {
  HIDDEN_SECRET,
  getSourceLocationKey,
  ValidationError,
  type Credentials,
  type ValidationIssue,
  type Product,
} from '#model';

const SECRET_FIELDS = ['token', 'password'] as const;

interface CredentialEntry {
  credentials: Credentials;
  /** The address to which the credentials are sent. */
  location: string;
  path: ValidationIssue['path'];
}

function listCredentials({ spec }: Product): CredentialEntry[] {
  const sources = [spec, ...(spec.parts ?? [])].flatMap(({ source }, index): CredentialEntry[] => {
    const path = index === 0 ? ['source'] : ['parts', index - 1, 'source'];
    return source ? [{ credentials: source, location: getSourceLocationKey(source), path }] : [];
  });
  const { versions } = spec;
  if (!versions || Array.isArray(versions)) return sources;
  const location = JSON.stringify([versions.channel, versions.kdm, versions.graph]);
  return [...sources, { credentials: versions, location, path: ['versions'] }];
}

export function withSecretsHidden(product: Product): Product {
  const redacted = structuredClone(product);
  for (const { credentials } of listCredentials(redacted)) {
    for (const field of SECRET_FIELDS) if (credentials[field]) credentials[field] = HIDDEN_SECRET;
  }
  return redacted;
}

/** Replaces HIDDEN_SECRET with the stored secret, so `get` output can be applied. The location must be unchanged. */
export function withStoredSecrets(product: Product, previous: Product | undefined): Product {
  const merged = structuredClone(product);
  const previousEntries = previous ? listCredentials(previous) : [];
  for (const { credentials, location, path } of listCredentials(merged)) {
    if (credentials.token && credentials.password)
      throwInvalidField([...path, 'password'], 'give a token or a password, not both');
    if (credentials.username && !credentials.token && !credentials.password) {
      throwInvalidField([...path, 'password'], 'is required with username');
    }
    for (const field of SECRET_FIELDS.filter((name) => credentials[name] === HIDDEN_SECRET)) {
      credentials[field] =
        previousEntries.find((entry) => entry.location === location && entry.credentials[field])?.credentials[
          field
        ] ??
        throwInvalidField(
          [...path, field],
          `is ${HIDDEN_SECRET}, but the hub holds none for this address; write it out`,
        );
    }
  }
  return merged;
}

function throwInvalidField(path: ValidationIssue['path'], message: string): never {
  throw new ValidationError([{ path: ['spec', ...path], message }]);
}
