/** A fault in what the user gave us. Its message is all that they need to see. */
export class InputError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
