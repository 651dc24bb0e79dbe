import { isDeepStrictEqual } from "node:util";
import { type Manifest, objectOf, titleOf } from "../input/manifest.ts";
import { keyOf } from "../objects/fields.ts";
import { classNameOf, type NodePool } from "../objects/karpenter.ts";
import type { Kind } from "../objects/kinds.ts";
import type { Rule } from "../rules/rule.ts";
import type { Store } from "../store/store.ts";
import type { ClusterView } from "../store/view.ts";

/** Applying a manifest does not undo what controllers have bound. */
export function apply(store: Store, manifest: Manifest, kind: Kind): void {
  const object = objectOf(manifest, kind);
  const present = store.get(kind, keyOf(object));
  if (!object.name || (present && kind === "Pod")) return;
  if (present && "volumeName" in present && "volumeName" in object) {
    const { volumeName = present.volumeName, storageClass = present.storageClass } = object;
    store.set("PersistentVolumeClaim", { ...object, uid: present.uid, volumeName, storageClass });
  } else if (present && "claim" in present && "claim" in object && present.claim) {
    const { claim, claimUid, released } = present;
    store.set("PersistentVolume", { ...object, claim, claimUid, released });
  } else store.set(kind, object);
}

/** The rules, told what each write replaces. A view keeps no manifests that could be sent as `oldObject`. */
export function replacing(cluster: ClusterView, rules: readonly Rule[]): Rule[] {
  return rules.map((rule): Rule => {
    const { nodePool, nodeClass, daemonSet } = rule.decides;
    return {
      ...rule,
      decides: {
        ...rule.decides,
        daemonSet:
          daemonSet &&
          (({ object }, context) => daemonSet({ object, previous: cluster.get("DaemonSet", keyOf(object)) }, context)),
        nodePool:
          nodePool &&
          (({ object }, context) => nodePool({ object, previous: cluster.get("NodePool", object.name) }, context)),
        nodeClass:
          nodeClass &&
          (({ object }, context) => nodeClass({ object, previous: cluster.get("EC2NodeClass", object.name) }, context)),
      },
    };
  });
}

/** The objects of the input that change how a pool or a class is judged. */
export function prerequisitesOf({ kind, name }: Manifest, before: ClusterView, after: ClusterView): string[] {
  const related: { kind: Kind; namespace: string; name: string }[] = [];
  if (kind === "NodePool") {
    const className = classNameOf(after.get("NodePool", name) as NodePool);
    if (className) related.push({ kind: "EC2NodeClass", namespace: "", name: className });
  } else {
    const pools = [...before.list("NodePool")].filter((pool) => classNameOf(pool) === name);
    for (const pool of pools) related.push({ kind: "NodePool", namespace: "", name: pool.name });
  }
  related.push({ kind: "DaemonSet", namespace: "kube-system", name: "aws-node" });
  return related
    .filter((each) => !isDeepStrictEqual(before.get(each.kind, keyOf(each)), after.get(each.kind, keyOf(each))))
    .map(titleOf);
}
