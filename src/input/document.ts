import { closeSync, openSync, readSync } from "node:fs";
import { MIB } from "../objects/quantity.ts";
import { InputError, messageOf } from "../plumbing/errors.ts";

export const MAX_FILE_BYTES = 64 * MIB;
export const MAX_DEPTH = 100;
/** After so many, a file is given up: each costs a search of it. */
export const MOST_FAULTS = 100;
export const TOO_DEEP = `nested more than ${MAX_DEPTH} levels deep`;

export const TEMPLATE = "this is an unrendered template; check the output of `helm template` instead";

/** Where a value and its parts are written. A field's line is that of its key. */
export interface Outline {
  readonly line: number;
  readonly parts?: ReadonlyMap<PropertyKey, Outline>;
}

export interface Document {
  readonly value: unknown;
  readonly outline: Outline;
}

export interface Place {
  readonly file: string;
  readonly line?: number;
}

export function formatPlace({ file, line }: Place): string {
  return line === undefined ? file : `${file}:${line}`;
}

/** A fault at a place in the input. */
export class FileError extends InputError {
  readonly place: Place;
  readonly reason: string;

  constructor(place: Place, reason: string) {
    super(`${formatPlace(place)}: ${reason}`);
    this.place = place;
    this.reason = reason;
  }
}

/** The deepest part of the path that is written down. */
export function outlineAt(outline: Outline, path: readonly PropertyKey[]): Outline {
  let deepest = outline;
  for (const step of path) {
    const part = deepest.parts?.get(step);
    if (!part) break;
    deepest = part;
  }
  return deepest;
}

export function duplicateKey(key: string, first: Outline): string {
  return `duplicate key ${JSON.stringify(key)}, first on line ${first.line}`;
}

/** Takes the faults that spoil no more than one document. The rest of the file is then still read. */
export interface Tolerance {
  /** The later value stands, as in kubectl. */
  duplicate(fault: FileError): void;
  /** `text` is the document, which is left out. It has a `kind` if the parser still found one. */
  broken(fault: FileError, text: string, kind: string | undefined): void;
}

function raise(fault: FileError): never {
  throw fault;
}

export const NO_TOLERANCE: Tolerance = { duplicate: raise, broken: raise };

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "no such file or folder",
  ENOTDIR: "no such file or folder",
  EACCES: "permission denied",
  EISDIR: "it is a folder",
  ELOOP: "its symbolic links form a loop",
};

export function fileError(path: string, error: unknown): FileError {
  if (error instanceof FileError) return error;
  const { code = "" } = error as NodeJS.ErrnoException;
  return new FileError({ file: path }, CAUSES[code] ?? messageOf(error));
}

export function withFile<T>(path: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw fileError(path, error);
  }
}

/** A BOM names the encoding, as in the UTF-16 that PowerShell's redirection writes. */
export function decoderFor(start: Buffer, file: string): (bytes: Buffer, isLast: boolean) => string {
  const decoder = new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[start.toString("hex", 0, 2)]);
  return (bytes, isLast) => {
    const text = decoder.decode(bytes, { stream: !isLast });
    if (!text.includes("\0")) return text;
    throw new FileError({ file }, "it is neither UTF-8 nor UTF-16 with a BOM; save it as UTF-8");
  };
}

function decode(bytes: Buffer, file: string): string {
  return decoderFor(bytes, file)(bytes, true);
}

function tooLarge(file: string): FileError {
  return new FileError({ file }, `larger than the limit of ${MAX_FILE_BYTES / MIB} MiB`);
}

/** Reads in pieces, because a pipe has no size to ask for. */
export function* bytesOf(path: string, most = 64 * 1024): Generator<Buffer> {
  const descriptor = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(most);
    for (let length = readSync(descriptor, buffer); length > 0; length = readSync(descriptor, buffer))
      yield Buffer.from(buffer.subarray(0, length));
  } finally {
    closeSync(descriptor);
  }
}

export function readText(path: string): string {
  return withFile(path, () => {
    const pieces: Buffer[] = [];
    let size = 0;
    for (const piece of bytesOf(path)) {
      size += piece.length;
      if (size > MAX_FILE_BYTES) throw tooLarge(path);
      pieces.push(piece);
    }
    return decode(Buffer.concat(pieces), path);
  });
}

export async function readStream(name: string, stream: AsyncIterable<Uint8Array>): Promise<string> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const piece of stream) {
      size += piece.length;
      if (size > MAX_FILE_BYTES) throw tooLarge(name);
      pieces.push(piece);
    }
  } catch (error) {
    throw fileError(name, error);
  }
  return decode(Buffer.concat(pieces), name);
}
