import { isDeepStrictEqual } from "node:util";
import type { z } from "zod";
import { KINDS, type Kind, kindOf, type Objects } from "../objects/kinds.ts";
import { parseAs, UnreadableError } from "../objects/unreadable.ts";
import { type Fields, fieldsOf, isFields } from "../plumbing/values.ts";
import type { Place } from "./document.ts";
import { type Document, FileError, formatPlace, type Outline, outlineAt, TEMPLATE } from "./document.ts";

/** A Kubernetes object, and where it is written. */
export interface Manifest {
  readonly file: string;
  readonly outline: Outline;
  readonly group: string;
  readonly kind: string;
  /** "" if it has none. */
  readonly name: string;
  readonly namespace: string;
  readonly value: Fields;
  /** Its file is a program's output, so an edit there would change nothing. */
  readonly isGenerated?: boolean;
  readonly build?: Build;
}

/** One run of kustomize or helm. */
export interface Build {
  /** The Kustomization, or the chart's values. */
  readonly file: string;
  /** The Kustomizations or the chart that it draws on. Two builds that share one are for different clusters. */
  readonly bases: readonly string[];
  /** Another build draws on it, and may complete it. */
  readonly isBase: boolean;
}

const NAMESPACED_BY_US =
  /^(Pod|PersistentVolumeClaim|CSIStorageCapacity|ResourceQuota|ConfigMap|Deployment|\w+Set|Job|CronJob|\w+Controller)$/;

/** Kubernetes reads a null field as absent, and templates often render one. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isFields(value)) return value;
  const fields: Record<string, unknown> = {};
  for (const key in value) if (value[key] !== null && key !== "__proto__") fields[key] = withoutNulls(value[key]);
  return fields;
}

export function declaresType(value: unknown): value is Fields & { apiVersion: string; kind: string } {
  return isFields(value) && typeof value.apiVersion === "string" && typeof value.kind === "string";
}

/** The document's object, or the items of its List. The API server leaves the type out of a typed List's items. */
export function manifestsIn({ value, outline }: Document, file: string): Manifest[] {
  const within = (items: readonly unknown[], list: Outline, type: Fields): Manifest[] =>
    items.flatMap((item, position) =>
      manifestsIn({ value: { ...type, ...fieldsOf(item) }, outline: outlineAt(list, [position]) }, file),
    );
  if (Array.isArray(value)) return within(value, outline, {});
  if (!declaresType(value)) {
    const { apiVersion, kind, metadata, spec } = fieldsOf(value);
    const isOurs = typeof kind === "string" ? Object.hasOwn(KINDS, kind) : /^karpenter\./.test(String(apiVersion));
    if (!isOurs || !metadata || !spec) return [];
    throw new FileError({ file, line: outline.line }, `the object has no ${kind ? "apiVersion" : "kind"}`);
  }
  const { apiVersion, kind, items } = value;
  if (kind.endsWith("List") && (items === null || Array.isArray(items))) {
    return within(
      items ?? [],
      outlineAt(outline, ["items"]),
      kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -4) },
    );
  }
  const { name, namespace } = fieldsOf(value.metadata);
  if (apiVersion === "v1" && Array.isArray(items) && !name) {
    const reason = `the kind of an object with items must be "List", not ${JSON.stringify(kind)}`;
    throw new FileError({ file, line: outlineAt(outline, ["kind"]).line }, reason);
  }
  return [
    {
      file,
      outline,
      group: apiVersion.split("/").at(-2) ?? "",
      kind,
      name: typeof name === "string" ? name : "",
      namespace: NAMESPACED_BY_US.test(kind) ? (typeof namespace === "string" && namespace) || "default" : "",
      value: withoutNulls(value) as Fields,
    },
  ];
}

export function titleOf({ kind, namespace, name }: Pick<Manifest, "kind" | "namespace" | "name">): string {
  return name ? `${kind} ${JSON.stringify(namespace ? `${namespace}/${name}` : name)}` : kind;
}

/** Where the field at `path` is written, or the nearest that holds it. */
export function placeOf({ file, outline }: Manifest, path: readonly PropertyKey[] = []): Required<Place> {
  return { file, line: outlineAt(outline, path).line };
}

export function identityOf(manifest: Manifest): string {
  return `${manifest.group}/${titleOf(manifest)}`;
}

/** Whether it is the first under its name. Throws for a template in place of a name, and for a second that differs. */
export function isFirst(manifest: Manifest, seen: Map<string, Manifest>, scope = ""): boolean {
  const { name, value } = manifest;
  if (name.includes("{{")) throw new FileError(placeOf(manifest, ["metadata", "name"]), TEMPLATE);
  const key = `${scope}\n${identityOf(manifest)}`;
  const first = name && seen.get(key);
  if (!first) seen.set(key, manifest);
  if (!first || isDeepStrictEqual(first.value, value)) return !first;
  const other = formatPlace(placeOf(first));
  const reason = `${titleOf(manifest)} differs from the one at ${other}, and a cluster holds only one`;
  throw new FileError(placeOf(manifest), reason);
}

/** The kind under which the view holds the object, if rules read it. */
export function viewKindOf({ group, kind, name, value }: Manifest): Kind | undefined {
  const known = kindOf(group, kind, name);
  return known && KINDS[known].isRead?.(value) !== false ? known : undefined;
}

/** Parses the object, or the part of it at `path`. A complaint stands at the line of its field. */
export function parseAt<T>(manifest: Manifest, schema: z.ZodType<T>, value: unknown, path: readonly string[] = []): T {
  try {
    return parseAs(titleOf(manifest), schema, value);
  } catch (error) {
    if (!(error instanceof UnreadableError)) throw error;
    throw new FileError(placeOf(manifest, [...path, ...error.path]), error.message);
  }
}

export function objectOf<K extends Kind>(manifest: Manifest, kind: K): Objects[K] {
  return parseAt(manifest, KINDS[kind].schema, manifest.value);
}

/** Runs one step of reading. A fault in the input is kept, so that the rest is still read. */
export function attempt<T>(errors: FileError[], step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    errors.push(error);
    return undefined;
  }
}
