import { z } from "zod";
import { claimsOf, type ResolvedClaim } from "../cluster/storage/claims.ts";
import type { Cause } from "../diagnose/cause.ts";
import { isDeniedAddress, noAddress, subnetExhausted } from "../diagnose/causes/addresses.ts";
import { sceneOf, whyWaiting } from "../diagnose/causes/index.ts";
import { Evidence } from "../diagnose/evidence.ts";
import type { Engine } from "../engine/engine.ts";
import { type Api, pathOf } from "../kube/api.ts";
import { EVENTS } from "../kube/installation.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { withQuery } from "../kube/pages.ts";
import { SYSTEM_NAMESPACE } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import type { ClusterView } from "../store/view.ts";

/**
 * What a pod that has no address says of its node's subnet. Any tenant can write an Event, and can keep a pod from
 * starting so that its status agrees. The word of a pod that could do that is `weak`.
 */
export type Testimony = "none" | "weak" | "strong";

const MOST_EVENTS = 100;

/** The kubelet repeats an Event at least every five minutes. */
const FRESH_MS = 15 * 60_000;

/** With these a pod asks for a network, a pool or an interface of its own, and may fail where no other would. */
const OWN_NETWORK = /^[^/]*(cni|multus|cilium|calico|vpc\.amazonaws\.com|k8s\.amazonaws\.com)[^/]*\/|gress-bandwidth$/;

const ROOT_CA = "kube-root-ca.crt";

const fields = z.looseObject({});
const list = z.object({ items: z.array(fields).nullish() });
const some = z.array(z.unknown()).nullish();
const source = z.looseObject({ configMap: z.object({ name: z.string() }).nullish(), secret: z.unknown().optional() });
const volume = z.looseObject({ projected: z.object({ sources: z.array(source).nullish() }).nullish() });
const written = z.object({
  metadata: z.object({ uid: z.string(), annotations: z.record(z.string(), z.string()).nullish() }),
  spec: z.object({
    volumes: z.array(volume).nullish(),
    runtimeClassName: z.string().nullish(),
    resourceClaims: some,
    securityContext: z.object({ sysctls: some }).nullish(),
  }),
});

/** The kubelet mounts every volume before it makes the sandbox. These wait for nothing that a tenant can withhold. */
function isSureToMount(each: z.output<typeof volume>): boolean {
  const sources = each.projected?.sources;
  if (!sources) return ["emptyDir", "downwardAPI", "persistentVolumeClaim", "ephemeral"].some((kind) => kind in each);
  return sources.every(({ secret, configMap }) => !secret && (configMap?.name ?? ROOT_CA) === ROOT_CA);
}

function mayHangByItself(pod: Pod, { spec }: z.output<typeof written>, view: ClusterView): boolean {
  // A volume that is tied to a zone is a disk, which one node can attach at a time.
  const isHeldElsewhere = ({ key = "", volume }: ResolvedClaim): boolean =>
    !!volume?.reach.length &&
    [...view.find("podsByClaim", key)].some(({ nodeName }) => nodeName && nodeName !== pod.nodeName);
  return (
    !(spec.volumes ?? []).every(isSureToMount) ||
    claimsOf(pod, view).some((claim) => !claim.bound || isHeldElsewhere(claim)) ||
    Boolean(spec.runtimeClassName || spec.resourceClaims?.length || spec.securityContext?.sysctls?.length)
  );
}

/** A node that has given out all that its ENIs hold says nothing of its subnet. */
const ASKED: readonly Cause[] = [noAddress, subnetExhausted];

/** Reads the Events of this one pod, and if they tell of a full subnet, the pod itself. */
export async function hear(pod: Pod, api: Pick<Api, "call">, engine: Engine): Promise<Testimony> {
  const { name, namespace, uid } = pod;
  const query = { fieldSelector: `involvedObject.uid=${uid},type=Warning`, limit: String(MOST_EVENTS) };
  const { items } = list.parse(await api.call("GET", withQuery(pathOf(EVENTS, namespace), query)));
  const evidence = new Evidence();
  for (const value of items ?? []) evidence.add({ group: "", kind: "Event", namespace, name: "", value });
  const latest = evidence.eventsOf("Pod", pod).find(({ by }) => by === "kubelet");
  if (latest?.reason !== "FailedCreatePodSandBox" || latest.at < engine.clock() - FRESH_MS) return "none";
  if (!isDeniedAddress(pod, sceneOf(engine, ASKED, evidence))) return "none";

  const value = fields.parse(await api.call("GET", objectPath("Pod", pod)));
  const live = written.parse(value);
  evidence.add({ group: "", kind: "Pod", namespace, name, value });
  const { lacksSandbox, hasSandbox, containers } = evidence.ofPod(pod);
  const agrees = live.metadata.uid === uid && (lacksSandbox || (!hasSandbox && containers.length > 0));
  if (!agrees || Object.keys(live.metadata.annotations ?? {}).some((key) => OWN_NETWORK.test(key))) return "none";
  if (whyWaiting(pod, sceneOf(engine, ASKED, evidence))?.code !== subnetExhausted.code) return "none";
  const hasFailedToMount = evidence
    .eventsOf("Pod", pod)
    .some(({ reason }) => /^Failed(Mount|AttachVolume)$/.test(reason));
  const isSuspect = hasFailedToMount || mayHangByItself(pod, live, engine.cluster.view);
  return isSuspect && namespace !== SYSTEM_NAMESPACE ? "weak" : "strong";
}
