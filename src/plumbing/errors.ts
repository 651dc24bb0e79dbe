/** A fault in what the user gave us. Its message is all that they need to see. */
export class InputError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A name with several addresses fails once for each, and the whole has no message. */
export function firstMessageOf(error: unknown): string {
  return messageOf(error instanceof AggregateError ? error.errors[0] : error);
}

/** A fault of something outside this process, such as the API server or another replica. Its message says it all. */
export class RemoteError extends Error {}

/** Whether this may be a bug of ours. Node gives a `code` to failures of the network, and to wrong arguments too. */
export function isInternal(error: unknown): boolean {
  if (error instanceof TypeError || error instanceof RangeError) return true;
  return error instanceof Error && !(error instanceof RemoteError || error instanceof InputError || "code" in error);
}

/** The fields of a log line about an error. The logger writes `err` with its stack. */
export function faultOf(error: unknown): { readonly cause: string; readonly err?: unknown } {
  return { cause: messageOf(error), ...(isInternal(error) && { err: error }) };
}
