import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  visit,
  type Alias,
  type Document,
  type Node,
  type Scalar,
  type YAMLMap,
} from 'yaml';
import { LIMITS, UserError } from '#model/core';
import { parsePlainScalar } from '#objects/scalars';
import { allowsType, isHelmValues, getChildSchema, coerceScalar, type SchemaNode } from './type-coercion.js';
import { parseDocuments, NO_BREAK_SPACE_HINT, DEPTH_ERROR } from './yaml-syntax.js';

type Path = readonly (string | number)[];

/** Returns the non-empty documents of `text`. */
export function parseYaml(file: string, text: string): YamlNode[] {
  const lines = new LineCounter();
  const sources: YamlNode[] = [];
  for (const document of parseDocuments(file, text, lines)) {
    const root = document.contents;
    if (root && !isNull(root))
      sources.push(new YamlNode({ file, lines, anchors: resolveAliases(document) }, root));
  }
  return sources;
}

function resolveAliases(document: Document): Map<Alias, Node | undefined> {
  const nodesByAnchor = new Map<string, Node>();
  const anchors = new Map<Alias, Node | undefined>();
  visit(document, {
    Node(_key, node) {
      if (isAlias(node)) anchors.set(node, nodesByAnchor.get(node.source));
      else if (node.anchor) nodesByAnchor.set(node.anchor, node);
    },
  });
  return anchors;
}

function isNull(node: unknown): boolean {
  if (!isScalar(node)) return !node;
  return node.type === 'PLAIN' && !node.tag && /^(?:|~|null|Null|NULL)$/.test(node.source ?? '');
}

/** Bounds the expansion of aliases to small values, which the size limit would catch too slowly. */
const MAX_NODES = 250_000;

interface Context {
  file: string;
  lines: LineCounter;
  anchors: Map<Alias, Node | undefined>;
}

interface Field {
  key: Node;
  value: Node | null;
}

/** A YAML node that retains line numbers and the source text of its scalars. */
export class YamlNode {
  private usage = { characters: 0, nodes: 0 };

  constructor(
    private readonly context: Context,
    private readonly root: Node,
  ) {}

  /** Returns the `file:line` of `path`, or of its longest existing prefix. */
  getLocation(path: Path = []): string {
    let node: Node | null = this.root;
    let keyNode = this.root;
    for (const step of path) {
      const field = this.findChild(node, step);
      if (!field) break;
      ({ key: keyNode, value: node } = field);
    }
    return this.formatLocation(keyNode);
  }

  text(field: string): string | undefined {
    const node = this.resolveAlias(this.findChild(this.root, field)?.value ?? null);
    return isScalar(node) ? node.source : undefined;
  }

  /** Returns the entries of the list in `field`, or of this node if it is a list. */
  entries(field: string): YamlNode[] | undefined {
    const list = isSeq(this.root)
      ? this.root
      : this.resolveAlias(this.findChild(this.root, field)?.value ?? null);
    return isSeq(list) ? list.items.map((item) => new YamlNode(this.context, item as Node)) : undefined;
  }

  read(schema: SchemaNode): unknown {
    this.usage = { characters: 0, nodes: 0 };
    return this.value(this.root, schema, 0);
  }

  private value(sourceNode: Node | null, schema: SchemaNode, depth: number): unknown {
    const node = this.resolveAlias(sourceNode);
    if (!node || isNull(node)) return null;
    if (node.tag && !node.tag.startsWith('tag:yaml.org,2002:')) {
      throw this.createError(node, 'YAML reads a value that starts with "!" as a tag. Put it in quotes.');
    }
    if (isScalar(node)) {
      this.trackUsage(node, depth, node.source?.length);
      return isHelmValues(schema) ? this.readHelmValue(node) : coerceScalar(node.source ?? '', schema);
    }
    this.trackUsage(node, depth);
    if (isSeq(node)) {
      const item = getChildSchema(schema, 0);
      return node.items.map((entry) => this.value(entry as Node, item, depth + 1));
    }
    const entries = [...this.collectFields(node as YAMLMap, depth)].flatMap(([name, { key, value }]) => {
      const childSchema = getChildSchema(schema, name);
      const read = this.value(value, childSchema, depth + 1);
      // If treated as absent, an empty selector would select the whole fleet.
      if (read === null && allowsType(childSchema, 'string')) {
        throw this.createError(
          key,
          `${name} has no value. Set one ("" for an empty string), or remove the line.`,
        );
      }
      return read === null && !isHelmValues(schema) ? [] : [[name, read]];
    });
    return Object.fromEntries(entries);
  }

  private readHelmValue(node: Scalar): unknown {
    const text = node.source ?? '';
    if (node.type !== 'PLAIN' || node.tag?.endsWith(':str')) return text;
    const value = parsePlainScalar(text);
    if (!/^\d+\.\d*0$/.test(text)) return value;
    throw this.createError(
      node,
      `Helm reads ${text} as the number ${value}. Write ${value}, or "${text}" for a string.`,
    );
  }

  /** Resolves `<<` merges. The mapping's own fields take precedence, then earlier merges over later ones. */
  private collectFields(map: YAMLMap, depth: number): Map<string, Field> {
    const fields = new Map<string, Field>();
    const merged: [string, Field][][] = [];
    for (const pair of map.items as Field[]) {
      const key = this.resolveAlias(pair.key);
      if (!isScalar(key)) {
        throw this.createError(
          key ?? map,
          'a key must be a string. Put quotes around a value that starts with "{".',
        );
      }
      const name = key.source ?? '';
      this.trackUsage(key, depth, name.length);
      if (name.startsWith('\u00a0')) throw this.createError(key, `${NO_BREAK_SPACE_HINT}.`);
      if (name.startsWith('//')) throw this.createError(key, 'a comment starts with "#", not "//".');
      if (fields.has(name)) {
        throw this.createError(key, `${name} is given twice. Keep one, or put "---" between two resources.`);
      }
      if (name !== '<<') fields.set(name, pair);
      else
        merged.push(
          ...this.getMergeSources(pair).map((source) => [...this.collectFields(source, depth + 1)]),
        );
    }
    for (const [name, field] of merged.flat()) if (!fields.has(name)) fields.set(name, field);
    return fields;
  }

  private getMergeSources({ key, value }: Field): YAMLMap[] {
    const node = this.resolveAlias(value);
    return (isSeq(node) ? (node.items as Node[]) : [node]).map((item) => {
      const source = this.resolveAlias(item);
      if (isMap(source)) return source;
      throw this.createError(key, '"<<" takes a mapping, or a list of them.');
    });
  }

  private findChild(from: Node | null, step: string | number): Field | undefined {
    const node = this.resolveAlias(from);
    this.usage = { characters: 0, nodes: 0 };
    if (isMap(node)) return this.collectFields(node, 0).get(String(step));
    const item = isSeq(node) ? (node.items[Number(step)] as Node | undefined) : undefined;
    return item && { key: item, value: item };
  }

  private resolveAlias(node: Node | null): Node | null {
    if (!isAlias(node)) return node;
    const target = this.context.anchors.get(node);
    if (target) return target;
    throw this.createError(
      node,
      'YAML reads a value that starts with "*" as an alias, and this has no anchor. Put it in quotes.',
    );
  }

  /** Enforces the size and depth limits. An alias's target counts once per use. */
  private trackUsage(node: Node, depth: number, characters = 0): void {
    this.usage.characters += characters;
    this.usage.nodes++;
    if (depth > LIMITS.yamlDepth) throw this.createError(node, DEPTH_ERROR);
    if (this.usage.characters > LIMITS.resourceBytes || this.usage.nodes > MAX_NODES) {
      throw this.createError(
        this.root,
        `with its aliases expanded, this is larger than 4 MiB or ${MAX_NODES} values. Make it smaller.`,
      );
    }
  }

  private formatLocation(node: Node): string {
    return `${this.context.file}:${this.context.lines.linePos(node.range?.[0] ?? 0).line}`;
  }

  private createError(node: Node, message: string): UserError {
    return new UserError('invalid', `${this.formatLocation(node)}: ${message}`);
  }
}
