import { InputError } from "../plumbing/errors.ts";

export const MIB = 1024 * 1024;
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

export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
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
