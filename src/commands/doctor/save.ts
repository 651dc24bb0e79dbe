import { closeSync, openSync, writeFileSync } from "node:fs";
import { z } from "zod";
import type { Config } from "../../config/schema.ts";
import { ENI_CONFIG } from "../../diagnose/causes/addresses.ts";
import { meantLabel } from "../../diagnose/causes/no-node.ts";
import { readersOf } from "../../diagnose/evidence.ts";
import { discreet } from "../../diagnose/evidence-text.ts";
import { withFile } from "../../input/document.ts";
import { SNAPSHOT_LIMITS } from "../../input/load.ts";
import { type Manifest, viewKindOf } from "../../input/manifest.ts";
import type { KeyFilter } from "../../kube/compact.ts";
import { KINDS } from "../../objects/kinds.ts";
import * as label from "../../objects/labels.ts";
import { NO_NETWORK } from "../../objects/node.ts";
import { MIB } from "../../objects/quantity.ts";
import { labelSelector, namesOneNode } from "../../objects/storage.ts";
import { InputError } from "../../plumbing/errors.ts";
import { type Fields, fieldsOf, isFields, itemsOf } from "../../plumbing/values.ts";
import { labelKey } from "../../sizing/wants.ts";
import { type Allowed, allowedBy, only } from "./allowed.ts";

/** The fields that readers name. The items of a list have the list's shape. */
interface Shape {
  readonly fields: Map<string, Shape>;
}

function extend(shape: Shape, schema: unknown): Shape {
  const { properties, items, anyOf, allOf } = fieldsOf(schema);
  for (const part of [items, anyOf, allOf].flat()) if (part) extend(shape, part);
  for (const [name, inner] of Object.entries(fieldsOf(properties)))
    shape.fields.set(name, extend(shape.fields.get(name) ?? { fields: new Map() }, inner));
  return shape;
}

/** Taken from the readers, so that what is saved cannot drift from what is read. */
function shapeOf(readers: readonly (z.ZodType | undefined)[]): Shape {
  const schemas = readers.map((reader) => reader && z.toJSONSchema(reader, { io: "input", unrepresentable: "any" }));
  return extend({ fields: new Map() }, { allOf: schemas });
}

/** Nothing is kept that a reader or the list does not name. So a map without a rule comes out empty. */
function pruned(value: unknown, shape: Shape, allowed: Allowed): unknown {
  if (Array.isArray(value)) return value.map((item) => pruned(item, shape, allowed));
  if (!isFields(value)) return value;
  const kept: Record<string, unknown> = {};
  for (const [name, inner] of shape.fields) {
    if (value[name] === undefined) continue;
    const rule = name === "resources" && inner.fields.size > 0 ? undefined : allowed.get(name);
    kept[name] = rule ? rule(value[name], value) : pruned(value[name], inner, allowed);
  }
  return kept;
}

const NODE_LABELS = [
  ...[label.INSTANCE_TYPE, label.ARCH, label.OS, label.ZONE, label.NODE_POOL, label.CAPACITY_TYPE, label.NODE_CLASS],
  ...[label.AUTO_NODE_CLASS, label.NODE_GROUP, label.COMPUTE_TYPE, "alpha.eksctl.io/nodegroup-name"],
  ...[ENI_CONFIG, "vpc.amazonaws.com/externalEniConfig"],
];
const OTHER_LABELS = /^(app\.kubernetes\.io\/(name|version)|pod-security\.kubernetes\.io\/enforce)$/;
/** Selectors may name any label of these. */
const SELECTABLE = /^(Node|PersistentVolume|PersistentVolumeClaim|Pod|Namespace)$/;

/** Gathers what `--save` writes: of each object, the values that `doctor` reads and no others. */
export class Saver {
  readonly #allowed: Allowed;
  readonly #isRead: KeyFilter;
  readonly #namespaceLabels: readonly unknown[];
  readonly #shapes = new Map<string, Shape>();
  readonly #selected = new Set(NODE_LABELS);
  readonly #selectedOfPods = new Set<unknown>();
  readonly #near = new Map<string, boolean>();
  readonly #lines: string[] = [];

  /** `isRead` says which labels of pods are. */
  constructor(config: Config, isRead: KeyFilter) {
    this.#allowed = allowedBy(config);
    this.#isRead = isRead;
    const ofDrivers = config.drivers.map(({ sidecarLabel }) => sidecarLabel);
    this.#namespaceLabels = [...ofDrivers, "juicefs.com/enable-serverless-injection"];
  }

  add(manifest: Manifest): void {
    const { group, kind, name, value } = manifest;
    const [viewKind, evidence] = [viewKindOf(manifest), readersOf(manifest)];
    const schema = viewKind && KINDS[viewKind].schema;
    if (!(schema ?? evidence[0])?.safeParse(value).data) return;
    const type = viewKind ?? `${group}/${kind}`;
    const shape = this.#shapes.get(type) ?? shapeOf([schema, ...evidence]);
    this.#shapes.set(type, shape);
    const kept = pruned(value, shape, this.#allowed) as Fields;
    const metadata: Record<string, unknown> = { ...fieldsOf(kept.metadata), name };
    if (metadata.labels && !SELECTABLE.test(kind))
      metadata.labels = only(metadata.labels, (key, text) => this.#isLabelRead(kind, key, text));
    this.#lines.push(JSON.stringify({ apiVersion: value.apiVersion, kind, ...kept, metadata }, this.#noteSelectors));
  }

  readonly #noteSelectors = (name: string, value: unknown): unknown => {
    if (name === "key" || name === "topologyKey") this.#selected.add(labelKey(String(value)));
    if (name === "nodeSelector" || name === "matchLabels")
      for (const key in fieldsOf(value)) this.#selected.add(labelKey(key));
    if (name === "labelSelector" || name === "namespaceSelector")
      for (const { key } of labelSelector.safeParse(value).data ?? []) this.#selectedOfPods.add(key);
    if (name === "matchLabelKeys") for (const key of itemsOf(value)) this.#selectedOfPods.add(key);
    if (name === "config.yaml" && typeof value === "string") JSON.parse(value, this.#noteSelectors);
    return value;
  };

  #isLabelRead(kind: string, key: string, value: string): boolean {
    const isSelected = this.#selectedOfPods.has(key);
    if (kind === "Pod") return isSelected || this.#isRead(key, value);
    if (kind === "Namespace" && isSelected) return true;
    if (kind === "Namespace" || !SELECTABLE.test(kind))
      return OTHER_LABELS.test(key) || this.#namespaceLabels.includes(key);
    // A misspelt selector is told by the label that it is near.
    if (kind === "Node" && this.#isNearSelected(key)) return true;
    if (this.#selected.has(labelKey(key)) || key.startsWith("slotkeeper.io/")) return true;
    return kind === "Node" && (namesOneNode(key) || (key === "type" && value === "virtual-kubelet"));
  }

  #isNearSelected(key: string): boolean {
    if (!this.#near.has(key))
      this.#near.set(
        key,
        [...this.#selected].some((selected) => meantLabel(selected, [key])),
      );
    return this.#near.get(key) ?? false;
  }

  /** `said` holds the messages that a report shows. No other is kept, nor is an Event without one of them. */
  *lines(said: ReadonlySet<string>): Generator<string> {
    const shown = (text: string): string | undefined =>
      ["scheduler", ""].map((by) => discreet(by, text)).find((each) => said.has(each)) ?? NO_NETWORK.exec(text)?.[0];
    const withShown = (name: string, value: unknown): unknown =>
      (name === "message" || name === "note") && typeof value === "string" ? shown(value) : value;
    for (const line of this.#lines) {
      const hasMessage = /"(message|note)":/.test(line);
      const object = JSON.parse(line, hasMessage ? withShown : undefined);
      const { kind, metadata, message, note } = object;
      if (kind === "Event" && hasMessage && (message ?? note) === undefined) continue;
      if (metadata.labels && SELECTABLE.test(kind))
        metadata.labels = only(metadata.labels, (key, text) => this.#isLabelRead(kind, key, text));
      // To a reader that goes by lines, these two would end one.
      yield JSON.stringify(object).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
    }
  }
}

export function writeSnapshot(file: string, lines: readonly string[], limits = SNAPSHOT_LIMITS): void {
  const [start, end] = ['{"apiVersion":"v1","kind":"List","items":[', "\n]}\n"];
  const bytes = lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 2, start.length + end.length);
  // A long List counts as an object too.
  if (lines.length >= limits.objects || bytes > limits.bytes) {
    const most = `${limits.objects} objects and ${limits.bytes / MIB} MiB`;
    throw new InputError(`--save: the cluster is over a snapshot's limits of ${most}. Run doctor without --save.`);
  }
  withFile(file, () => {
    const descriptor = openSync(file, "w", 0o600);
    try {
      let comma = "";
      writeFileSync(descriptor, start);
      for (const line of lines) {
        writeFileSync(descriptor, `${comma}\n${line}`);
        comma = ",";
      }
      writeFileSync(descriptor, end);
    } finally {
      closeSync(descriptor);
    }
  });
}
