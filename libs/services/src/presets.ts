import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { parse } from 'yaml';
import { productSchema, validateSchema, type ProductSpec } from '#model';

/** The Products that ship with fleetstep, by name. */
export async function readPresets(): Promise<Map<string, ProductSpec>> {
  const directory = join(dirname(createRequire(import.meta.url).resolve('#package')), 'presets');
  const presets = new Map<string, ProductSpec>();
  for (const file of (await readdir(directory)).filter((name) => name.endsWith('.yaml')).sort()) {
    const { spec } = validateSchema(productSchema, parse(await readFile(join(directory, file), 'utf8')));
    presets.set(basename(file, '.yaml'), spec);
  }
  return presets;
}
