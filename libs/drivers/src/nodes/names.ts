import { createHash } from 'node:crypto';

const MAX_NAME_LENGTH = 63;
const DIGEST_LENGTH = 16;

/** Returns a valid DNS label and label value that is unique for each `identity`. */
export function buildUniqueName(readable: string, ...identity: string[]): string {
  const digest = createHash('sha256').update(JSON.stringify(identity)).digest('hex');
  const stem = readable.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  const pieces = [
    stem.slice(0, MAX_NAME_LENGTH - DIGEST_LENGTH - 1).replace(/^-|-$/g, ''),
    digest.slice(0, DIGEST_LENGTH),
  ];
  return pieces.filter(Boolean).join('-');
}

/** Returns `text` if it is a valid label value, and otherwise a name derived from it. */
export function toLabelValue(text: string): string {
  return text.length <= MAX_NAME_LENGTH && /^[a-z0-9](?:[-\w.]*[a-z0-9])?$/i.test(text)
    ? text
    : buildUniqueName(text, text);
}

/** The key of the node label that stores the hash with which `plan` last ran. */
export function getPlanLabel(plan: string): string {
  return `plan.upgrade.cattle.io/${toLabelValue(plan)}`;
}

export function getSecretVolumeName(secret: string): string {
  const name = `secret-${secret}`;
  return name.length <= MAX_NAME_LENGTH && !name.includes('.') ? name : buildUniqueName(name, name);
}
