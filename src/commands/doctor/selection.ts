import { selects } from "../../cluster/matching.ts";
import { keyOf, NO_LABELS, NONE } from "../../objects/fields.ts";
import type { Expression } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import { InputError } from "../../plumbing/errors.ts";
import { quote } from "../../plumbing/text.ts";

export interface Wanted {
  readonly pod?: string;
  readonly namespace?: string;
  readonly selector?: string;
}

const REQUIREMENT = /^(!?) ?([\w./-]+)(?: ?(!=|==?) ?([\w.-]*)| (in|notin) ?\(([\w., -]*)\))?$/;

function expressionOf(written: string): Expression {
  const [, absent, key, sign, value = "", word, list = ""] = REQUIREMENT.exec(written.trim()) ?? [];
  if (key === undefined || (absent && (sign || word))) {
    throw new InputError(`--selector: ${quote(written.trim())} is not a requirement such as app=web or tier in (a,b)`);
  }
  if (!sign && !word) return { key, operator: absent ? "DoesNotExist" : "Exists" };
  const values = sign ? [value] : list.split(",").map((each) => each.trim());
  return { key, operator: sign === "!=" || word === "notin" ? "NotIn" : "In", values };
}

/** Which pods the report is about. Undefined for all. The others are still counted on their nodes. */
export function selectionOf({ pod, namespace, selector }: Wanted): ((pod: Pod) => boolean) | undefined {
  if (!pod && !namespace && !selector) return undefined;
  const matchExpressions = selector
    ?.replace(/\s+/g, " ")
    .split(/,(?![^(]*\))/)
    .map(expressionOf);
  const labelled = { nodeSelector: NO_LABELS, terms: selector ? [{ matchExpressions }] : NONE, tolerations: NONE };
  return (each) =>
    (!namespace || each.namespace === namespace) &&
    (!pod || [each.name, keyOf(each), `pod/${each.name}`, `pods/${each.name}`].includes(pod)) &&
    selects(labelled, { name: each.name, labels: each.labels, taints: NONE });
}
