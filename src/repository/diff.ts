import { Document, isScalar, visit } from "yaml";
import type { PatchOperation } from "../engine/patch.ts";
import { outlineAt } from "../input/document.ts";
import { formatPath } from "../objects/unreadable.ts";
import { valueAt } from "../plumbing/values.ts";
import type { Case } from "./cases.ts";
import type { Hunk } from "./report.ts";

function stepsOf(pointer: string, object: unknown): (string | number)[] {
  const steps: (string | number)[] = [];
  for (const step of pointer.split("/").slice(1)) {
    const isPosition = Array.isArray(valueAt(object, steps)) && step !== "-";
    steps.push(isPosition ? Number(step) : step.replaceAll("~1", "/").replaceAll("~0", "~"));
  }
  return steps;
}

function yamlLines(value: unknown): string[] {
  // Quoted for YAML 1.1, as kubectl would read it back.
  const document = new Document(value, { version: "1.1", aliasDuplicateObjects: false });
  visit(document, {
    Seq(_key, list) {
      list.flow = list.items.every(isScalar);
    },
  });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false, directives: false }).trimEnd().split("\n");
}

/** Each operation as YAML, at the line of what it removes or of what it adds to. */
export function diffOf({ manifest, request, root }: Case, patch: readonly PatchOperation[]): Hunk[] {
  return patch.map((operation) => {
    const steps = stepsOf(operation.path, request.object);
    const parent = [...root, ...steps.slice(0, -1)];
    const last = steps.at(-1) as string | number;
    const [sign, value] = operation.op === "add" ? ["+", operation.value] : ["-", valueAt(request.object, steps)];
    const shown = last === "-" || typeof last === "number" ? [value] : { [last]: value };
    return {
      line: outlineAt(manifest.outline, [...parent, last]).line,
      field: formatPath(parent),
      lines: yamlLines(shown).map((line) => `${sign} ${line}`),
    };
  });
}
