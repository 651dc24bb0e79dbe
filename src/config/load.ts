import { z } from "zod";
import { FileError, outlineAt } from "../input/document.ts";
import { parseDocuments } from "../input/parse.ts";
import { formatPath } from "../objects/unreadable.ts";
import { InputError } from "../plumbing/errors.ts";
import { didYouMean } from "../plumbing/text.ts";

interface JsonSchema {
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly additionalProperties?: JsonSchema | boolean;
  readonly propertyNames?: { readonly enum?: readonly string[] };
  readonly items?: JsonSchema;
  readonly anyOf?: readonly JsonSchema[];
  readonly oneOf?: readonly JsonSchema[];
}

export function jsonSchemaOf(schema: z.ZodType): object {
  return z.toJSONSchema(schema, { io: "input", target: "draft-7" });
}

function keysAt(schema: JsonSchema | boolean | undefined, path: readonly PropertyKey[]): readonly string[] {
  if (typeof schema !== "object") return [];
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return choices.flatMap((choice) => keysAt(choice, path));
  const [step, ...rest] = path;
  if (step === undefined) return schema.propertyNames?.enum ?? Object.keys(schema.properties ?? {});
  return keysAt(schema.items ?? schema.properties?.[String(step)] ?? schema.additionalProperties, rest);
}

function complaintsOf(issue: z.core.$ZodIssue, schema: z.ZodType): { path: readonly PropertyKey[]; message: string }[] {
  const unknown = (path: readonly PropertyKey[]): { path: readonly PropertyKey[]; message: string } => {
    const known = keysAt(jsonSchemaOf(schema), path.slice(0, -1));
    const hint = didYouMean(String(path.at(-1)), known) || (known.length > 0 ? ` Known: ${known.join(", ")}.` : "");
    return { path, message: `unknown key ${formatPath(path)}.${hint}` };
  };
  if (issue.code === "unrecognized_keys") return issue.keys.map((key) => unknown([...issue.path, key]));
  const { message } = (issue.code === "invalid_key" && issue.issues[0]) || issue;
  return [{ path: issue.path, message: `${formatPath(issue.path) || "the file"}: ${message}` }];
}

/** A section whose keys are all commented out reads as null, and means the same as no section. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== "object" || value === null) return value ?? undefined;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutNulls(inner)]));
}

/** Every complaint stands at its line, and a key that is unknown gets a guess at what was meant. */
export function parseSettings<T>(schema: z.ZodType<T>, text: string, file: string): T {
  const [document, second] = parseDocuments(text, file, "core").filter(({ value }) => value !== null);
  if (second) throw new FileError({ file, line: second.outline.line }, "a second document; a config file holds one");
  const { value, outline } = document ?? { value: {}, outline: { line: 1 } };
  const result = schema.safeParse(withoutNulls(value));
  if (result.success) return result.data;
  const complaints = result.error.issues.flatMap((issue) => complaintsOf(issue, schema));
  throw new InputError(
    complaints.map(({ path, message }) => `${file}:${outlineAt(outline, path).line}: ${message}`).join("\n"),
  );
}
