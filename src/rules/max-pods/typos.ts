import type { Facts } from "../../cluster/facts.ts";
import { advice, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import { classOf, launchOf } from "../../cluster/pools/pools.ts";
import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import { type Catalog, catalogOf } from "../../ec2/catalog.ts";
import { askedInUserData, settingOf } from "../../ec2/kubelet.ts";
import { canonicalKey, isTypeLabel, LAUNCH_LABELS, type Provider, typeLabelKeys } from "../../ec2/labels.ts";
import { launchableTypes, OPERATORS } from "../../ec2/requirements.ts";
import type { Kubelet, NodePool } from "../../objects/karpenter.ts";
import { type Expression, INSTANCE_TYPE } from "../../objects/labels.ts";
import { oncePer } from "../../plumbing/cache.ts";
import { didYouMean, quote } from "../../plumbing/text.ts";

export const REQUIREMENTS: FieldPath = ["spec", "template", "spec", "requirements"];
export const USER_DATA: FieldPath = ["spec", "userData"];

/** The API server cuts warnings off at 4,096 characters in all. */
const MOST_TYPOS = 10;

/** Each search for a name that was meant goes over the whole table of types. */
const MOST_SEARCHES = 50;

export function kubeletTypos(kubelet: Kubelet | undefined): readonly Finding[] {
  const typos = kubelet?.otherFields.flatMap((field) => {
    const hint = didYouMean(field, ["maxPods", "podsPerCore"]);
    const details = { facts: { field }, path: [...kubelet.path, field] };
    return hint ? warned("unknown-field", `The kubelet block has no field ${quote(field)}.${hint}`, details) : [];
  });
  return typos?.slice(0, MOST_TYPOS) ?? [];
}

/** Values that are written down and never reach the kubelet, or that cannot be read. */
export function ignoredSettings({ boot }: NodeTemplate): readonly Finding[] {
  const { family, userData, maxPods } = boot;
  const { source, value } = settingOf(boot);
  const findings: Finding[] = [];
  if (userData.problem && (family === "AL2023" || family === "Custom")) {
    findings.push(
      warned("unreadable-user-data", `userData was not fully checked for maxPods: ${userData.problem}.`, {
        path: USER_DATA,
      }),
    );
  }
  const asked = askedInUserData(userData);
  if (source !== "userData" && asked !== undefined && asked !== value) {
    findings.push(
      warned("user-data-overridden", `On ${family}, Karpenter overrides this maxPods in userData.`, {
        facts: { family, maxPods: asked },
        fixes: advice("Set spec.kubelet.maxPods."),
        path: USER_DATA,
      }),
    );
  }
  if (source !== "kubelet" && maxPods !== undefined && maxPods !== value) {
    const message = `spec.kubelet.maxPods only steers Karpenter's planning here: userData decides what the kubelet gets.`;
    findings.push(
      warned("kubelet-overridden", message, { facts: { family, maxPods }, path: ["spec", "kubelet", "maxPods"] }),
    );
  }
  return findings;
}

function* typosIn(
  { key: written, operator, values = [] }: Expression,
  provider: Provider,
  catalog: Catalog,
  suggest: typeof didYouMean,
  at: (...path: FieldPath) => FieldPath,
): Generator<Finding> {
  const key = canonicalKey(written);
  if (!OPERATORS.includes(operator)) {
    yield warned("unknown-operator", `${quote(operator)} is not an operator.${didYouMean(operator, OPERATORS)}`, {
      facts: { operator },
      path: at("operator"),
    });
  }
  if (!isTypeLabel(key, provider) && !LAUNCH_LABELS.includes(key)) {
    const moved = key.replace(/^(karpenter\.k8s\.aws|karpenter\.sh|eks\.amazonaws\.com)(?=\/)/, provider);
    const hint = didYouMean(moved, typeLabelKeys(provider)) || didYouMean(key, LAUNCH_LABELS);
    if (hint) yield warned("unknown-label", `Unknown label ${quote(key)}.${hint}`, { facts: { key }, path: at("key") });
  }
  const isFamily = key === `${provider}/instance-family`;
  if (key !== INSTANCE_TYPE && !isFamily) return;
  const known = isFamily ? familiesOf(catalog) : catalog;
  for (const [index, value] of values.entries()) {
    if (known.has(value)) continue;
    const hint = suggest(value, known.keys());
    // Excluding a type that does not exist is harmless, unless another was meant.
    if (operator !== "In" && !hint) continue;
    const fixes = advice(!hint && "Add it under instanceTypes in the config.");
    const noun = isFamily ? "family" : "type";
    yield warned(
      "unknown-instance-type",
      `Instance ${noun} ${quote(value)} is unknown, so it was not checked.${hint}`,
      { facts: { value }, fixes, path: at("values", index) },
    );
  }
}

const familiesOf = oncePer((catalog: Catalog) => new Set([...catalog.keys()].map((name) => name.split(".")[0] ?? "")));

function* requirementTypos(pool: NodePool, provider: Provider, catalog: Catalog): Generator<Finding> {
  let searches = 0;
  const suggest: typeof didYouMean = (word, known) => (++searches > MOST_SEARCHES ? "" : didYouMean(word, known));
  for (const [index, requirement] of pool.requirements.entries()) {
    yield* typosIn(requirement, provider, catalog, suggest, (...path) => [...REQUIREMENTS, index, ...path]);
  }
  for (const [key, value] of Object.entries(pool.templateLabels)) {
    const path = ["spec", "template", "metadata", "labels", key];
    yield* typosIn({ key, operator: "In", values: [value] }, provider, catalog, suggest, () => path);
  }
}

/** Misspelt keys, and types that the table lacks. */
export function poolTypos(pool: NodePool, facts: Facts, title = `NodePool ${quote(pool.name)}`): readonly Finding[] {
  const catalog = catalogOf(facts.config.instanceTypes);
  const launch = launchOf(pool, classOf(pool, facts));
  const findings: Finding[] = [];
  for (const finding of requirementTypos(pool, launch.provider, catalog)) {
    if (findings.length === MOST_TYPOS) {
      return [
        ...findings,
        warned("more-unknown-names", "More requirements name unknown labels or instance types.", {
          path: REQUIREMENTS,
        }),
      ];
    }
    findings.push(finding);
  }
  if (findings.length === 0 && launchableTypes(catalog, launch).length === 0) {
    return [
      warned("no-instance-type", `${title} matches no known instance type.`, {
        facts: { nodePool: pool.name },
        path: REQUIREMENTS,
      }),
    ];
  }
  return findings;
}
