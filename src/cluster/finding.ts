import { NONE } from "../objects/fields.ts";
import type { Kind } from "../objects/kinds.ts";
import type { Expression } from "../objects/labels.ts";

/** The field of the judged object that a finding is about, such as `["spec", "kubelet", "maxPods"]`. */
export type FieldPath = readonly (string | number)[];

export interface Subject {
  readonly kind: Kind;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export interface Fix {
  readonly text: string;
  /** To paste into a shell, after the text. */
  readonly command?: string;
  /** Lines to paste into a manifest, after the text. */
  readonly yaml?: readonly string[];
}

/** The fixes of a denied maxPods, for a program to apply. */
export interface Remedies {
  readonly written: number | string;
  readonly lower: number | undefined;
  readonly remove: boolean;
  /** To add to the pool's requirements. */
  readonly narrow: readonly Expression[];
}

/** An object is denied, a binding refused and a pod patched. What is noted becomes an Event. An error is in the input. */
export type Level = "error" | "denied" | "refused" | "patched" | "warned" | "noted";

/** All that slotkeeper has to say takes this form. Code reads the code and the facts; the sentences are for people. */
export interface Finding {
  /** Empty until the engine fills it in: a rule does not sign its own findings. */
  readonly rule: string;
  /** Never changes from one release to the next. */
  readonly code: string;
  readonly level: Level;
  /** The names and numbers that the message states. */
  readonly facts: Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;
  readonly message: string;
  readonly fixes: readonly Fix[];
  /** The level that it would have if its rule were enforced. */
  readonly would?: Level;
  readonly subject?: Subject;
  readonly path?: FieldPath;
  /** Of its Event. */
  readonly reason?: string;
  /** With `denied`. */
  readonly remedies?: Remedies;
  /** With `refused`: how long the pod may be refused in all. */
  readonly deadlineMs?: number;
}

type Details = Partial<Pick<Finding, "rule" | "facts" | "fixes" | "subject" | "path" | "remedies" | "deadlineMs">>;

export const ALLOWED: readonly Finding[] = Object.freeze([]);

function atLevel(level: Level): (code: string, message: string, details?: Details) => Finding {
  return (code, message, details) => ({ rule: "", code, level, facts: {}, message, fixes: NONE, ...details });
}

export const unreadable = atLevel("error");
export const denied = atLevel("denied");
export const refused = atLevel("refused");
export const patched = atLevel("patched");
export const warned = atLevel("warned");

export function subjectOf(kind: Kind, { namespace, name, uid }: Omit<Subject, "kind">): Subject {
  return { kind, namespace, name, uid };
}

/** Its code is its Event's reason, as in `node-too-small` for `NodeTooSmall`. */
export function noted(reason: string, subject: Subject, message: string, details?: Details): Finding {
  const code = reason.replace(/\B(?=[A-Z])/g, "-").toLowerCase();
  return { ...atLevel("noted")(code, message, details), subject, reason };
}

/** Fixes that are a sentence each. */
export function advice(...texts: readonly (string | false | undefined)[]): Fix[] {
  return texts.flatMap((text) => (text ? { text } : []));
}

const WOULD: Partial<Record<Level, string>> = {
  denied: "Would deny: ",
  refused: "Would refuse: ",
  patched: "Would patch: ",
};

export function textOfFix({ text, command, yaml = [] }: Fix): string {
  return [command ? `${text} ${command}` : text, ...yaml].join("\n  ");
}

/** A denial's fixes are each enough alone. */
export function asChoice(fix: Fix, position: number): Fix {
  return { ...fix, text: `${position === 0 ? "Fix:" : "Or"} ${fix.text}` };
}

/** The finding with its fixes, for the formats that take plain text. */
export function textOf({ level, would, message, fixes }: Finding): string {
  const lead = (would && WOULD[would]) ?? "";
  if ((would ?? level) !== "denied") return [lead + message, ...fixes.map(textOfFix)].join(" ");
  return [lead + message, ...fixes.map(asChoice).map(textOfFix)].join("\n");
}
