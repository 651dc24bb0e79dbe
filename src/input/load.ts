import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { getHeapStatistics } from "node:v8";
import { Compactor, type KeyFilter } from "../kube/compact.ts";
import { keyOf } from "../objects/fields.ts";
import { ALL_KINDS, KINDS, type Kind } from "../objects/kinds.ts";
import { MIB } from "../objects/quantity.ts";
import { InputError } from "../plumbing/errors.ts";
import { nearest, quote } from "../plumbing/text.ts";
import { fieldsOf } from "../plumbing/values.ts";
import { Snapshot } from "../store/store.ts";
import { bytesOf, FileError, fileError, formatPlace, MOST_FAULTS, type Place, TEMPLATE, withFile } from "./document.ts";
import { mayHoldObjects, NO_OBJECT } from "./input.ts";
import { type Manifest, objectOf, placeOf, titleOf, viewKindOf } from "./manifest.ts";
import { ObjectStream } from "./stream.ts";
import { walk } from "./walk.ts";

/** For all of a snapshot's files together. Kubernetes supports 150,000 pods, which kubectl prints in about 1.5 GiB. */
export const SNAPSHOT_LIMITS = { bytes: 4096 * MIB, objects: 500_000 };
const SMALLER =
  "Leave out Events and finished pods, or read the cluster itself with --kubeconfig, for which there is no limit.";

const MOST_ERRORS_SHOWN = 20;
/** Past this share of the heap, V8 soon ends the process. */
const FULL = 0.85;

const TYPES = [
  ...ALL_KINDS.map((kind) => ({ group: KINDS[kind].group, kind: KINDS[kind].kind ?? kind })),
  ...["", "events.k8s.io"].map((group) => ({ group, kind: "Event" })),
];

/** No cluster serves such a type, so its object would be missed in silence. */
function checkType(manifest: Manifest): void {
  const { group, kind } = manifest;
  const ofGroup = TYPES.flatMap((type) => (type.group === group ? type.kind : []));
  if (ofGroup.includes(kind)) return;
  const meant = nearest(kind, ofGroup);
  if (meant)
    throw new FileError(placeOf(manifest, ["kind"]), `there is no kind ${quote(kind)}. Did you mean "${meant}"?`);
  const home = TYPES.find((type) => type.kind === kind)?.group;
  // Other projects use the same kinds in groups of their own.
  if (!home || (group && !nearest(group, [home]))) return;
  const reason = `there is no ${kind} in ${quote(String(manifest.value.apiVersion))}. Did you mean the group "${home}"?`;
  throw new FileError(placeOf(manifest, ["apiVersion"]), reason);
}

export interface LoadOptions {
  /** The labels and annotations to keep, as in the server's cache. The default is all. */
  readonly isRead?: KeyFilter;
  /** Sees each object once, whole. */
  readonly onObject?: (manifest: Manifest) => void;
  readonly limits?: typeof SNAPSHOT_LIMITS;
}

/** Fills a snapshot from files and streams. Part of a cluster would give wrong answers, so any fault throws in the end. */
export class SnapshotLoader {
  readonly #snapshot = new Snapshot();
  readonly #compactor: Compactor;
  readonly #onObject: LoadOptions["onObject"];
  readonly #limits: typeof SNAPSHOT_LIMITS;
  readonly #places = new Map<object, Place>();
  readonly #errors: FileError[] = [];
  #bytes = 0;
  #objects = 0;

  constructor({ isRead = () => true, onObject, limits = SNAPSHOT_LIMITS }: LoadOptions = {}) {
    this.#compactor = new Compactor(isRead);
    this.#onObject = onObject;
    this.#limits = limits;
  }

  addPaths(paths: readonly string[]): this {
    const sources = paths.map((path) => ({ path, files: this.#attempt(path, () => this.#filesAt(path)) ?? [] }));
    const sizes = sources.flatMap(({ files }) => files.map((file) => withFile(file, () => statSync(file).size)));
    this.#checkBytes(sizes.reduce((sum, size) => sum + size, this.#bytes));
    for (const { path, files } of sources) {
      const before = this.#errors.length;
      const found = files.map((file) => this.#attempt(file, () => this.#addFile(file, file !== path)));
      if (
        !found.includes(true) &&
        this.#errors.length === before &&
        !this.#errors.some(({ place }) => place.file === path)
      )
        this.#fail(new FileError(files[0] === path ? { file: path, line: 1 } : { file: path }, NO_OBJECT));
    }
    return this;
  }

  async addStream(name: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
    const stream = this.#open(name);
    try {
      for await (const part of bytes) this.#write(stream, part);
      stream.end();
      if (!stream.isFound) throw new FileError({ file: name, line: 1 }, NO_OBJECT);
    } catch (error) {
      this.#caught(name, error);
    }
  }

  finish(): Snapshot {
    if (this.#errors.length === 0) return this.#snapshot;
    const lines = this.#errors.slice(0, MOST_ERRORS_SHOWN).map(({ message }) => message.replace(/\p{Cc}/gu, "\uFFFD"));
    const more = this.#errors.length - lines.length;
    if (more > 0) lines.push(`and ${this.#errors.length < MOST_FAULTS ? "" : "at least "}${more} more`);
    throw new InputError(lines.join("\n"));
  }

  #filesAt(path: string): string[] {
    if (!statSync(path).isDirectory()) return [path];
    const { files, errors } = walk(path, () => false);
    for (const error of errors) this.#fail(error);
    return files;
  }

  /** Whether it holds anything of Kubernetes. A folder also holds other tools' files, which need not even parse. */
  #addFile(file: string, isInFolder: boolean): boolean {
    let stream: ObjectStream | undefined;
    for (const part of bytesOf(file, MIB)) {
      // The walk has seen to longer files. Without its zero bytes, UTF-16 reads the same.
      const isWhole = !stream && part.length < MIB;
      if (isInFolder && isWhole && !mayHoldObjects(part.toString("latin1").replaceAll("\0", ""))) return false;
      stream ??= this.#open(file);
      this.#write(stream, part);
    }
    stream?.end();
    return stream?.isFound ?? false;
  }

  #open(file: string): ObjectStream {
    return new ObjectStream(file, {
      take: (manifest, lineOf) => this.#take(manifest, { file, line: lineOf(manifest.outline.line) }),
      fail: (fault) => this.#fail(fault),
    });
  }

  #write(stream: ObjectStream, part: Uint8Array): void {
    this.#bytes += part.length;
    this.#checkBytes(this.#bytes);
    const { used_heap_size: used, heap_size_limit: most } = getHeapStatistics();
    if (used > FULL * most) {
      const twice = `NODE_OPTIONS=--max-old-space-size=${Math.round((2 * most) / MIB)}`;
      throw new InputError(`the snapshot does not fit in Node's heap. Give it more, as with ${twice}.`);
    }
    stream.write(part);
  }

  #checkBytes(bytes: number): void {
    if (bytes > this.#limits.bytes)
      throw new InputError(`the snapshot is over the limit of ${this.#limits.bytes / MIB} MiB in all. ${SMALLER}`);
  }

  #take(manifest: Manifest, place: Place): void {
    if (++this.#objects > this.#limits.objects)
      throw new InputError(`the snapshot is over the limit of ${this.#limits.objects} objects in all. ${SMALLER}`);
    const kind = viewKindOf(manifest);
    if (!kind) checkType(manifest);
    if (!kind || this.#isNew(manifest, kind, place)) this.#onObject?.(manifest);
  }

  #isNew(manifest: Manifest, kind: Kind, place: Place): boolean {
    if (manifest.name.includes("{{")) throw new FileError(placeOf(manifest, ["metadata", "name"]), TEMPLATE);
    // Others refer to it by name. A pool or a class that was pasted without one can still be judged.
    if (!manifest.name && !KINDS[kind].setup && !fieldsOf(manifest.value.metadata).generateName)
      throw new FileError(placeOf(manifest, ["metadata"]), `the ${manifest.kind} has no name`);
    const object = this.#compactor.compact(kind, objectOf(manifest, kind));
    const first = manifest.name && this.#snapshot.view.get(kind, keyOf(object));
    if (!first) {
      this.#snapshot.view.set(kind, object);
      this.#places.set(object, place);
      return true;
    }
    if (isDeepStrictEqual(first, object)) return false;
    const other = formatPlace(this.#places.get(first) ?? place);
    const reason = `${titleOf(manifest)} differs from the one at ${other}, and a cluster holds only one`;
    throw new FileError(placeOf(manifest), reason);
  }

  #fail(fault: FileError): void {
    if (this.#errors.push(fault) >= MOST_FAULTS) this.finish();
  }

  #attempt<T>(file: string, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.#caught(file, error);
      return undefined;
    }
  }

  /** A fault of one file is kept, so that the others are still read. */
  #caught(file: string, error: unknown): void {
    if (!(error instanceof FileError) && !(error instanceof Error && "syscall" in error)) throw error;
    this.#fail(fileError(file, error));
  }
}

export function loadSnapshot(paths: readonly string[], isRead?: KeyFilter): Snapshot {
  return new SnapshotLoader({ isRead }).addPaths(paths).finish();
}
