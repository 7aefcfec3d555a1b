import type { z } from 'zod';
import { nameSchema, UserError, validateSchema, type Page } from '#model';
import { toFlagError } from '#presentation';

/** Validates `value` as the HTTP API does, with errors that name flags instead of fields. */
export function validateArguments<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  flags: Record<string, string>,
  depth?: number,
): z.output<Schema> {
  try {
    return validateSchema(schema, value);
  } catch (error) {
    throw toFlagError(error, flags, depth);
  }
}

export function validateName(name: string): string {
  const { error } = nameSchema.safeParse(name);
  if (error) throw new UserError('invalid', `"${name}" is not a name. A name ${error.issues[0]?.message}.`);
  return name;
}

export async function readAllPages<Item>(
  read: (page: { limit: number; continue?: string }) => Promise<Page<Item>>,
): Promise<Item[]> {
  const pages: Page<Item>[] = [];
  do pages.push(await read({ limit: 5000, continue: pages.at(-1)?.continue }));
  while (pages.at(-1)?.continue);
  return pages.flatMap(({ items }) => items);
}
