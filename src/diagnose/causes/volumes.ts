import { advice } from "../../cluster/finding.ts";
import { isAutoMode } from "../../cluster/pools/pools.ts";
import { claimsOf, defaultClass, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import { needOf } from "../../ledger/needs.ts";
import { keyOf } from "../../objects/fields.ts";
import { COMPUTE_TYPE, SELECTED_NODE } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import type { StorageClass } from "../../objects/storage.ts";
import { groupsOf } from "../../plumbing/groups.ts";
import { didYouMean, quote } from "../../plumbing/text.ts";
import type { Explanation } from "../../rules/rule.ts";
import { first } from "../../store/view.ts";
import { type Cause, heard, nodesOf, once, type Scene } from "../cause.ts";

const [EBS, AUTO_EBS] = ["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"];
const BUILT_IN: Readonly<Partial<Record<string, string>>> = { "kubernetes.io/aws-ebs": EBS };

const registered = once(
  ({ view }: Scene) =>
    new Set([
      ...[...view.list("CSINode")].flatMap(({ drivers }) => drivers),
      ...[...view.list("CSIDriver")].map(({ name }) => name),
    ]),
);

type Reason = readonly [why: string, fix: string];

/** By the provisioner's words. The last holds for any. */
const FAILURES: readonly (readonly [RegExp, ...Reason])[] = [
  [
    /AccessPointLimitExceeded/,
    "the file system has reached its limit of access points",
    "Delete unused access points, raise the quota, or add a file system with a class of its own.",
  ],
  [
    /LimitExceeded|quota/i,
    "a limit of the account is reached",
    "Delete unused volumes, or raise the quota that the message names.",
  ],
  [
    /Unauthorized|AccessDenied|not authorized|WebIdentityErr|NoCredential|retrieve credentials|refresh cached credentials/i,
    "AWS does not accept the driver's credentials",
    "Give the service account of the driver's controller a role with the driver's policy, by Pod Identity or IRSA, and restart the controller.",
  ],
  [
    /no topology key found|accessibility requirements/,
    "the driver has not registered its topology on the chosen node",
    "Have the driver's DaemonSet select that node and tolerate its taints.",
  ],
  [
    /[Ii]nvalid ?(parameter|Argument)|not supported/,
    "the driver turns down the class's parameters or the claim's access mode",
    "Correct what the message names. A class cannot be edited, so create it again.",
  ],
  [/(?:)/, "the provisioner fails", "Its message above, and the log of the driver's controller, say why."],
];

function ofProvisioner({ provisioner }: StorageClass, key: string, scene: Scene): Reason | undefined {
  const { view, evidence } = scene;
  const driver = BUILT_IN[provisioner] ?? provisioner;
  const claim = view.get("PersistentVolumeClaim", key);
  const events = claim ? evidence.eventsOf("PersistentVolumeClaim", claim) : [];
  const isAuto =
    nodesOf(scene).some(({ labels }) => labels[COMPUTE_TYPE] === "auto") || [...view.list("NodePool")].some(isAutoMode);
  const isAbsent = !registered(scene).has(driver);
  if (driver === EBS && isAuto && isAbsent)
    return [
      `its provisioner is ${quote(provisioner)}, and Auto Mode has only ${quote(AUTO_EBS)}`,
      `Create a class with provisioner: ${AUTO_EBS}, and create the claim again with it.`,
    ];
  const failure = events.find(({ reason }) => reason === "ProvisioningFailed");
  const [, why, fix] = (failure && FAILURES.find(([said]) => said.test(failure.message))) ?? [];
  if (why && fix) return [why, fix];
  const isAwaited = events.some(({ reason }) => reason === "ExternalProvisioning");
  if (isAbsent && (isAwaited || (driver.includes(".csi.") && first(view.list("CSINode"))))) {
    const other =
      driver === AUTO_EBS && registered(scene).has(EBS)
        ? ` That is Auto Mode's; this cluster has ${quote(EBS)}.`
        : didYouMean(driver, registered(scene));
    return [
      `its provisioner ${quote(driver)} does not answer, and no CSIDriver or node shows that it is installed`,
      `Install the driver, or use a class of one that is there.${other}`,
    ];
  }
  return isAwaited
    ? [
        `its provisioner ${quote(driver)} does not answer`,
        "Check that the driver's controller runs. Its log tells a missing right from an AWS API that it cannot reach.",
      ]
    : undefined;
}

function explainClaim(
  pod: Pod,
  { key = "", className, annotations, ephemeral }: ResolvedClaim,
  scene: Scene,
): Explanation | undefined {
  const { view } = scene;
  const name = key.slice(pod.namespace.length + 1);
  const because = (message: string, fix: string): Explanation => ({
    message,
    facts: { claims: [name], storageClass: className },
    fixes: advice(fix),
  });
  const knows = (kind: "PersistentVolumeClaim" | "StorageClass"): boolean =>
    view.source === "live" || !!first(view.list(kind));
  if (!view.get("PersistentVolumeClaim", key)) {
    const isMissing =
      !ephemeral && (view.source === "live" || heard(pod, /persistentvolumeclaim "[^"]*" not found/, scene));
    return isMissing
      ? because(
          `Claim ${quote(key)} does not exist.`,
          "Create the claim, or correct its name in the pod. For a StatefulSet, delete the pod.",
        )
      : undefined;
  }
  if (!className) {
    const has = defaultClass(view) || !knows("StorageClass") ? "" : ", the cluster has no default class";
    return because(
      `Claim ${quote(key)} names no StorageClass${has}, and no volume is bound to it.`,
      "Create the claim again with a storageClassName, make a class the default, or create a PersistentVolume that suits it.",
    );
  }
  const storageClass = view.get("StorageClass", className);
  if (!storageClass) {
    const meant = didYouMean(
      className,
      [...view.list("StorageClass")].map((each) => each.name),
    );
    const isMissing = knows("StorageClass") || heard(pod, /storageclass\S* "[^"]*" not found/, scene);
    return isMissing
      ? because(
          `StorageClass ${quote(className)} does not exist, and no volume is bound to the claim.${meant}`,
          "Create the class, or create the claim again with another.",
        )
      : undefined;
  }
  const isSelected = annotations?.[SELECTED_NODE] !== undefined;
  if (storageClass.waitsForConsumer && pod.nodeName && !isSelected) {
    const who = needOf(pod, scene).serves ? "The mount pod" : "The pod";
    return because(
      `Claim ${quote(key)} is of class ${quote(className)}, which is WaitForFirstConsumer, so only the scheduler can have it bound. ${who} that uses it is created with nodeName, and never meets the scheduler.`,
      "Bind the claim first, with a pod that the scheduler places on that node, or use a class with volumeBindingMode: Immediate.",
    );
  }
  const reason = ofProvisioner(storageClass, key, scene);
  return reason && because(`Claims of StorageClass ${quote(className)} get no volume: ${reason[0]}.`, reason[1]);
}

function explainClaims(pod: Pod, scene: Scene): Explanation | undefined {
  for (const claim of claimsOf(pod, scene.view)) {
    const explanation = claim.bound ? undefined : explainClaim(pod, claim, scene);
    if (explanation) return explanation;
  }
  return undefined;
}

export const claimNotBound: Cause = {
  code: "claim-not-bound",
  title: "A claim gets no volume",
  ofUnplacedPod: explainClaims,
  ofBoundPod: (pod, _, scene) => (pod.started ? undefined : explainClaims(pod, scene)),
};

export const sameHandle: Cause = {
  code: "duplicate-volume-handle",
  title: "Two volumes have one handle",
  ofBoundPod(pod, _, { view }) {
    const volumes = claimsOf(pod, view).flatMap(({ volume }) => (volume?.handle && !pod.started ? volume : []));
    const [twins = []] = groupsOf(volumes, ({ driver, handle }) => `${driver} ${handle}`);
    if (twins.length < 2) return undefined;
    const names = twins.map(({ name }) => name);
    return {
      message: `The PersistentVolumes ${names.map(quote).join(" and ")} have the same volumeHandle. The kubelet takes them for one volume, and waits for the other for ever.`,
      facts: { volumes: names, driver: twins[0]?.driver },
      fixes: advice("Create them again, each with a volumeHandle of its own."),
    };
  },
};

export const volumeHeldElsewhere: Cause = {
  code: "volume-held-elsewhere",
  title: "A volume is attached to another node",
  ofBoundPod(pod, node, scene) {
    if (pod.started || !heard(pod, /Multi-Attach error|already (exclusively )?attached/, scene)) return undefined;
    const users = claimsOf(pod, scene.view).flatMap(({ key = "" }) => [...scene.view.find("podsByClaim", key)]);
    const holder = users.find(({ nodeName, started }) => started && nodeName !== node.name);
    const isGone = holder && !scene.view.get("Node", holder.nodeName ?? "")?.ready;
    return {
      message: `Its volume can be attached to one node at a time, and ${holder ? `pod ${quote(keyOf(holder))} has it on node ${quote(holder.nodeName ?? "")}` : "is still attached to a node that no pod uses it on"}.`,
      facts: { node: node.name, holder: holder && keyOf(holder) },
      fixes: advice(
        holder && !isGone
          ? "Give each replica a claim of its own. For a Deployment with one replica, use strategy: Recreate."
          : "Kubernetes detaches it by force after six minutes. If that node is dead, its taint node.kubernetes.io/out-of-service ends the wait.",
      ),
    };
  },
};
