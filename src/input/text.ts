import { closeSync, openSync, readSync } from "node:fs";
import { messageOf } from "../plumbing/errors.ts";
import { FileError, MAX_FILE_BYTES, MIB } from "./document.ts";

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
function decode(bytes: Buffer, file: string): string {
  const text = new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)]).decode(bytes);
  if (text.includes("\0")) throw new FileError({ file }, "it is neither UTF-8 nor UTF-16 with a BOM; save it as UTF-8");
  return text;
}

function tooLarge(file: string): FileError {
  return new FileError({ file }, `larger than the limit of ${MAX_FILE_BYTES / MIB} MiB`);
}

/** Reads in pieces, because a pipe has no size to ask for. */
export function readText(path: string): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, "r");
    const pieces: Buffer[] = [];
    for (let size = 0; size <= MAX_FILE_BYTES; ) {
      const piece = Buffer.allocUnsafe(64 * 1024);
      const length = readSync(descriptor, piece);
      if (length === 0) return decode(Buffer.concat(pieces), path);
      pieces.push(piece.subarray(0, length));
      size += length;
    }
    throw tooLarge(path);
  } catch (error) {
    throw fileError(path, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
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
