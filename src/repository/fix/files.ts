import { randomUUID } from "node:crypto";
import {
  accessSync,
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { FileError, withFile } from "../../input/document.ts";
import { MIB } from "../../objects/quantity.ts";

/** A file that can be written back byte for byte. */
export interface Original {
  readonly file: string;
  readonly bytes: Buffer;
  readonly text: string;
  encode(text: string): Buffer;
}

/** The same for all links to one file. Undefined for anything but a file. */
export function inodeOf(file: string): string | undefined {
  const stats = withFile(file, () => statSync(file, { throwIfNoEntry: false, bigint: true }));
  return stats?.isFile() ? `${stats.dev}:${stats.ino}` : undefined;
}

export function originalOf(file: string): Original | undefined {
  if (!inodeOf(file) || statSync(file).size > MIB) return undefined;
  const bytes = withFile(file, () => readFileSync(file));
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  const text = new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes);
  const bom = text.startsWith("\uFEFF") ? "\uFEFF" : "";
  const encode = (edited: string): Buffer => {
    const encoded = Buffer.from(bom + edited, encoding ? "utf16le" : "utf8");
    return encoding === "utf-16be" ? encoded.swap16() : encoded;
  };
  const body = text.slice(bom.length);
  return encode(body).equals(bytes) ? { file, bytes, text: body, encode } : undefined;
}

function writeTo(path: string, flags: string, bytes: Buffer, prepare?: (descriptor: number) => void): void {
  const descriptor = openSync(path, flags, 0o600);
  try {
    prepare?.(descriptor);
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Writes the new text beside the file, and returns the step that puts it in the file's place. */
function staged({ file, bytes, encode }: Original, text: string, copies: string[]): () => void {
  const [path, edited] = [realpathSync(file), encode(text)];
  accessSync(path, constants.W_OK);
  if (!readFileSync(path).equals(bytes)) throw new FileError({ file }, "it changed while it was checked");
  const { mode, uid, gid, nlink } = statSync(path);
  const copy = join(dirname(path), `.slotkeeper-${randomUUID()}`);
  copies.push(copy);
  writeTo(copy, "wx", edited, (descriptor) => {
    fchownSync(descriptor, uid, gid);
    fchmodSync(descriptor, mode);
  });
  if (nlink === 1) return () => renameSync(copy, path);
  // A rename would part it from its hard links. So it is overwritten, now that the copy has shown that there is room.
  return () => {
    rmSync(copy);
    try {
      writeTo(path, "r+", edited);
    } catch (error) {
      writeTo(path, "r+", bytes);
      throw error;
    }
  };
}

/** Touches no file until the new text of each is on the disk. */
export function writeAll(texts: ReadonlyMap<Original, string>): void {
  const copies: string[] = [];
  try {
    const steps = [...texts].map(
      ([each, text]) => [each.file, withFile(each.file, () => staged(each, text, copies))] as const,
    );
    for (const [file, step] of steps) withFile(file, step);
  } finally {
    for (const copy of copies) rmSync(copy, { force: true });
  }
}
