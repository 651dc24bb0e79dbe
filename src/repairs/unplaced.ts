import { whyUnplaced } from "../engine/causes.ts";
import { keyOf } from "../objects/fields.ts";
import { isWaiting, type Pod } from "../objects/pod.ts";
import type { ControllerOptions } from "../steering/kind.ts";
import type { Controller } from "../steering/reconciler.ts";

/** The answer depends on the nodes that come meanwhile. */
const RECHECK_MS = 10_000;

function isAsked(pod: Pod | undefined): pod is Pod {
  return !!pod && isWaiting(pod) && pod.unschedulable && pod.claims.length > 0;
}

/** Makes Events for the pods whose claims no launch can help. A lost disk, which is final, has a controller of its own. */
export function unplacedReports({ engine, record }: ControllerOptions): Controller {
  const { cluster } = engine;
  return {
    failure: "could not examine a pod",
    keys: () => [...cluster.view.list("Pod")].filter(isAsked).map(keyOf),
    follow: (touch) =>
      cluster.subscribe(({ kind, after }) => {
        if (kind === "Pod" && isAsked(after)) touch(keyOf(after));
      }),
    plan(key) {
      const pod = cluster.view.get("Pod", key);
      if (!isAsked(pod)) return {};
      const finding = whyUnplaced(pod, engine, ({ reason, isFinal }) => reason !== undefined && !isFinal);
      if (finding) record(finding);
      return { againAt: engine.clock() + RECHECK_MS };
    },
  };
}
