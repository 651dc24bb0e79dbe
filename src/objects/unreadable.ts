import { z } from "zod";
import { oncePer } from "../plumbing/cache.ts";
import { InputError } from "../plumbing/errors.ts";

/** `spec.containers[0].name`, with any key that is not a plain word in quotes. */
export function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w-]+$/.test(String(step)) ? `.${String(step)}` : `[${JSON.stringify(String(step))}]`;
  });
  return steps.join("").replace(/^\./, "");
}

/** A field that we read holds something that Kubernetes would not accept there. */
export class UnreadableError extends InputError {
  readonly path: readonly PropertyKey[];

  constructor(what: string, error: z.ZodError) {
    const [issue] = error.issues;
    const path = issue?.path ?? [];
    super(`${what}: ${path.length > 0 ? `${formatPath(path)}: ` : ""}${issue?.message}`);
    this.path = path;
  }
}

/** Only the first fault is reported, and gathering thousands more would hold up the event loop. */
const TO_FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

const compiled = oncePer((schema: z.ZodType) => z.compile(schema));

export function parseAs<T>(what: string, schema: z.ZodType<T>, raw: unknown): T {
  const result = (compiled(schema) as z.ZodType<T>).safeParse(raw, TO_FIRST_FAULT);
  if (!result.success) throw new UnreadableError(what, result.error);
  return result.data;
}
