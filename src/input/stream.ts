import { MIB } from "../objects/quantity.ts";
import { fieldsOf } from "../plumbing/values.ts";
import { type Boundary, type Scan, scanJson, scanYaml } from "./boundaries.ts";
import { type Document, decoderFor, FileError, MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP } from "./document.ts";
import { Input, NO_OBJECT } from "./input.ts";
import { type Manifest, manifestsIn } from "./manifest.ts";
import { endsInLog, isJson, LOG_START, normalised, parseDocuments } from "./parse.ts";
import { MAX_YAML_OBJECT } from "./yaml-tokens.ts";

/** So much is read at once, as any manifest is. A longer List is read item by item. */
const PIECE = MAX_YAML_OBJECT;
/** Enough to tell the encoding and the format by. */
const PART = 64 * 1024;

export interface Sink {
  /** May throw a FileError. `lineOf` turns a line of the manifest's outline into one of the file. */
  take(manifest: Manifest, lineOf: (line: number) => number): void;
  fail(fault: FileError): void;
}

function linesIn(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/** The type of a List, from its text without the items. */
function typeIn(envelope: string): { apiVersion: string; kind: string } | undefined {
  const [apiVersion, kind] = [/\bapiVersion"?: *["']?([\w./-]+)/, /\bkind"?: *["']?(\w*List)\b/].map(
    (pattern) => pattern.exec(envelope)?.[1],
  );
  return apiVersion && kind ? { apiVersion, kind } : undefined;
}

/** Hands over the objects of a file as its bytes arrive, so that a dump of any length takes the memory of one piece. */
export class ObjectStream {
  /** Whether the file has held anything of Kubernetes, be it an empty List or a fault. */
  isFound = false;
  readonly #file: string;
  readonly #sink: Sink;
  #decode: ReturnType<typeof decoderFor> | undefined;
  #scan: Scan | undefined;
  #isJson = false;
  /** On their way: bytes to decode, the start of a line, and what the scan has left. */
  #bytes: Uint8Array[] = [];
  #size = 0;
  #partial = "";
  #unscanned = "";
  /** Read up to a boundary and not handed over, in the order of the file. `#line` is where the first of it stands. */
  #line = 1;
  #documents = "";
  #head = "";
  #items: string[] = [];
  #itemsLength = 0;
  #current = "";
  #isAmongItems = false;
  /** Set while a List is read item by item. */
  #list: { readonly line: number; type: ReturnType<typeof typeIn>; waitsForType: boolean } | undefined;

  constructor(file: string, sink: Sink) {
    this.#file = file;
    this.#sink = sink;
  }

  /** Throws a FileError after which nothing more can be read. */
  write(bytes: Uint8Array): void {
    this.#bytes.push(bytes);
    this.#size += bytes.length;
    // A long token is scanned again with each part, so the parts grow with it.
    if (this.#size >= Math.max(PART, this.#unscanned.length)) this.#advance(false);
  }

  end(): void {
    this.#advance(true);
    this.#onBoundary("document");
    this.#readDocuments();
  }

  #advance(isLast: boolean): void {
    const bytes = Buffer.concat(this.#bytes);
    [this.#bytes, this.#size] = [[], 0];
    this.#decode ??= decoderFor(bytes, this.#file);
    const written = this.#partial + this.#decode(bytes, isLast);
    const end = (!isLast && written.lastIndexOf("\n") + 1) || written.length;
    const lines = written.slice(0, end);
    this.#partial = (endsInLog(lines) ? LOG_START : "") + written.slice(end);
    let text = this.#unscanned + normalised(lines);
    if (!this.#scan) this.#isJson = isJson(text);
    this.#scan ??= this.#isJson ? scanJson(MAX_DEPTH, () => this.#refuse(TOO_DEEP)) : scanYaml();
    // Half of what kubectl prints is indentation.
    if (this.#isJson && this.#list) text = text.replace(/\n +/g, "\n");
    let from = 0;
    const scanned = this.#scan(text, isLast, (boundary, offset) => {
      this.#current += text.slice(from, offset);
      from = offset;
      this.#onBoundary(boundary);
    });
    this.#current += text.slice(from, scanned);
    this.#unscanned = text.slice(scanned);
    if (this.#current.length + this.#unscanned.length > MAX_FILE_BYTES)
      this.#refuse(`one object is larger than the limit of ${MAX_FILE_BYTES / MIB} MiB`);
  }

  #refuse(reason: string): never {
    const held = [this.#documents, this.#list ? "" : this.#head, ...this.#items];
    throw new FileError(
      { file: this.#file, line: held.reduce((line, text) => line + linesIn(text), this.#line) },
      reason,
    );
  }

  #onBoundary(boundary: Boundary): void {
    if (boundary === "document") {
      this.#endDocument();
      return;
    }
    // A second `items` in one document stays in its tail, where it is a duplicate key.
    if (boundary === "items" ? this.#list || this.#items.length > 0 : !this.#isAmongItems) return;
    const text = this.#current;
    [this.#current, this.#isAmongItems] = ["", boundary !== "tail"];
    if (boundary === "items") {
      this.#head = text;
      return;
    }
    this.#items.push(text);
    this.#itemsLength += text.length;
    if (!this.#list && this.#itemsLength > PIECE) {
      this.#readDocuments();
      this.#list = { line: this.#line, type: typeIn(this.#head), waitsForType: false };
      this.#line += linesIn(this.#head);
    }
    if (this.#list && !this.#list.waitsForType) this.#list.waitsForType = !this.#readItems(this.#list.type, false);
  }

  #endDocument(): void {
    const [list, head, tail] = [this.#list, this.#head, this.#current];
    if (list) {
      const type = typeIn(head + tail);
      this.#readItems(type, true);
      const [inHead, tailLine] = [linesIn(head), this.#line];
      const lineOf = (line: number): number => (line > inHead ? tailLine + line - inHead : list.line + line) - 1;
      this.#line += linesIn(tail);
      // kubectl writes the kind last.
      if (!type && /\bitems\b/.test(head)) this.#refuse("the List ends without its kind. Was the file cut short?");
      this.#readWhole(head + tail, lineOf);
    } else this.#documents += head + this.#items.join("") + tail;
    [this.#list, this.#head, this.#items, this.#itemsLength, this.#current] = [undefined, "", [], 0, ""];
    this.#isAmongItems = false;
    if (this.#documents.length > PIECE) this.#readDocuments();
  }

  #readDocuments(): void {
    const [text, first] = [this.#documents, this.#line];
    [this.#documents, this.#line] = ["", first + linesIn(text)];
    this.#readWhole(text, (line) => first + line - 1);
  }

  #readWhole(text: string, lineOf: (line: number) => number): void {
    const input = new Input();
    input.addText(this.#file, text);
    const faults = input.errors.filter(({ reason }) => reason !== NO_OBJECT);
    this.isFound ||= faults.length === input.errors.length;
    for (const fault of faults) this.#fail(fault, lineOf);
    for (const manifest of input.manifests) this.#attempt(lineOf, () => this.#sink.take(detached(manifest), lineOf));
  }

  /** False if it has stopped at an item that leaves its type to a List whose own is still to come. */
  #readItems(type: ReturnType<typeof typeIn>, isLast: boolean): boolean {
    for (const [position, text] of this.#items.entries()) {
      const first = this.#line;
      const lineOf = (line: number): number => first + line - 1;
      const waits = this.#attempt(lineOf, () => {
        const { value, outline } = this.#parseItem(text);
        const items = Array.isArray(value) ? value : [];
        if (!type && !isLast && items.some((item) => !fieldsOf(item).kind)) return true;
        const list = { value: { apiVersion: "v1", kind: "List", ...type, items }, outline: inList(outline) };
        for (const each of manifestsIn(list, this.#file)) {
          this.isFound = true;
          this.#sink.take(this.#isJson ? each : detached(each), lineOf);
        }
        return false;
      });
      if (waits) {
        this.#items.splice(0, position);
        return false;
      }
      this.#line += linesIn(text);
    }
    this.#items = [];
    return true;
  }

  /** As a list. JSON.parse is the fastest by far, and the other parser allows comments and says where a fault is. */
  #parseItem(text: string): Document {
    const nothing = { value: [], outline: { line: 1 } };
    if (!this.#isJson) return parseDocuments(text, this.#file, "kubectl")[0] ?? nothing;
    try {
      return { ...nothing, value: JSON.parse(`[${text.trimEnd().replace(/,$/, "")}]`) };
    } catch {
      return structuredClone(parseDocuments(`[${text}\n]`, this.#file, "kubectl")[0]) ?? nothing;
    }
  }

  #attempt<T>(lineOf: (line: number) => number, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      this.#fail(error, lineOf);
      return undefined;
    }
  }

  #fail({ place: { file, line = 1 }, reason }: FileError, lineOf: (line: number) => number): void {
    this.isFound = true;
    const moved = reason.replace(/(?<=, first on line )\d+$/, (first) => String(lineOf(Number(first))));
    this.#sink.fail(new FileError({ file, line: lineOf(line) }, moved));
  }
}

function inList(items: Document["outline"]): Document["outline"] {
  return { line: 1, parts: new Map([["items", items]]) };
}

/** A parser's strings are slices of its text, and each would keep all of that in memory. */
function detached(manifest: Manifest): Manifest {
  const { name, namespace, value } = manifest;
  return { ...manifest, ...structuredClone({ name, namespace, value }) };
}
