import { z } from "zod";
import type { FieldPath } from "../../cluster/finding.ts";
import { askedInUserData } from "../../ec2/kubelet.ts";
import { readUserData } from "../../ec2/user-data.ts";
import type { Manifest } from "../../input/manifest.ts";
import { parseDocuments } from "../../input/parse.ts";
import type { AmiFamily } from "../../objects/karpenter.ts";
import { type Expression, INSTANCE_TYPE } from "../../objects/labels.ts";
import { fieldsOf } from "../../plumbing/values.ts";
import type { NodeGroup } from "../../rules/max-pods/groups.ts";

/** A node group as a file states it. */
export interface Written {
  /** The object that holds `path`. */
  readonly manifest: Manifest;
  readonly title: string;
  readonly path: FieldPath;
  /** Undefined if there is a `doubt`, or if it sets no maxPods and its default cannot be told. */
  readonly group?: NodeGroup;
  /** Why it cannot be judged. */
  readonly doubt?: string;
}

/** The variables of the VPC CNI's add-on. */
export type AddOn = Readonly<Record<string, string>>;

export const count = z
  .union(
    [
      z.int().min(0),
      z
        .string()
        .regex(/^\d{1,9}$/)
        .transform(Number),
    ],
    "expected a whole number",
  )
  .optional();

export const kubeletBlock = z
  .object({
    maxPods: count,
    podsPerCore: count,
    kubeReserved: z.object({ memory: z.coerce.string().optional() }).optional(),
  })
  .optional();

export function familyNamed(name = ""): AmiFamily {
  if (/bottlerocket/i.test(name)) return "Bottlerocket";
  // To a group, the other families differ in nothing, and AL2 rules out no type.
  return /windows/i.test(name) ? "Windows" : "AL2";
}

export function ofTypes(values: readonly string[]): Expression[] {
  return [{ key: INSTANCE_TYPE, operator: "In", values }];
}

/** What a bootstrap script, a NodeConfig or Bottlerocket's settings ask for. */
export function inUserData(text: string): {
  maxPods?: number | string;
  isBottlerocket: boolean;
  setsReservedMemory?: boolean;
  doubt?: string;
} {
  const userData = readUserData(text);
  const maxPods = askedInUserData(userData);
  const doubt = maxPods === undefined && userData.problem ? `of its user data, ${userData.problem}` : undefined;
  return {
    maxPods,
    isBottlerocket: userData.toml !== undefined,
    setsReservedMemory: userData.setsReservedMemory,
    doubt,
  };
}

/** An add-on's configuration values, which are JSON or YAML in a string. */
export function addOnOf(values: unknown, { file }: Manifest): AddOn {
  const parsed =
    typeof values === "string" ? parseDocuments(values, `${file}: the add-on's values`, "core")[0]?.value : values;
  return Object.fromEntries(
    Object.entries(fieldsOf(fieldsOf(parsed).env)).map(([name, value]) => [name, String(value)]),
  );
}
