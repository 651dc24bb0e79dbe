import { driversOf } from "../../cluster/drivers/installed.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import { quote, shellWord } from "../../plumbing/text.ts";
import type { Diagnosis } from "./scene.ts";

export const headroomDeadlock: Diagnosis = {
  code: "headroom-gate-deadlock",
  title: "Held by the driver's headroom gate",
  rule: "companion-slots",
  ofUnplacedPod(pod, scene) {
    const { view } = scene;
    const gates = driversOf(scene).map(({ headroom }) => headroom?.gate);
    const position = pod.gates.findIndex((gate) => gates.includes(gate));
    if (position < 0) return undefined;
    const claim = claimsOf(pod, view).find(
      ({ bound, className = "" }) => !bound && view.get("StorageClass", className)?.waitsForConsumer,
    );
    if (!claim) return undefined;
    const [gate = "", name = ""] = [pod.gates[position], claim.key?.slice(pod.namespace.length + 1)];
    const patch = JSON.stringify([{ op: "remove", path: `/spec/schedulingGates/${position}` }]);
    return {
      message: `The driver lifts the gate ${quote(gate)} once all of the pod's claims are bound. Claim ${quote(name)} is bound only once the pod is scheduled, because its class ${quote(claim.className ?? "")} waits for a consumer.`,
      facts: { gate, claims: [name], storageClass: claim.className },
      fixes: [
        {
          text: "Take the gate out of the workload's template. To let this pod go:",
          command: `kubectl patch pod -n ${shellWord(pod.namespace)} ${shellWord(pod.name)} --type=json -p ${shellWord(patch)}`,
        },
      ],
    };
  },
};
