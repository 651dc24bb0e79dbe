import type { Manifest } from "../input/manifest.ts";
import { NAME } from "../kube/installation.ts";
import { keyOf, type Meta, NONE } from "../objects/fields.ts";
import type { Placement, Taint } from "../objects/labels.ts";
import * as read from "./evidence-readers.ts";

const SILENT_POD: read.PodEvidence = { unscheduled: undefined, containers: NONE, lacksSandbox: false, asks: {} };
const SILENT_NODE: read.NodeEvidence = { offers: {}, podRange: undefined, notReady: undefined };

/** What a cluster shows beyond the view. No rule reads it, so the server's cache does not hold it. */
export class Evidence {
  readonly volumes = new Map<string, Placement>();
  readonly nodeClaims = new Map<string, read.NodeClaimEvidence>();
  /** By node, those that its NodeClaim declares. */
  readonly startupTaints = new Map<string | undefined, readonly Taint[]>();
  readonly leases: read.Lease[] = [];
  readonly #pods = new Map<string, read.PodEvidence>();
  readonly #nodes = new Map<string, read.NodeEvidence>();
  readonly #events = new Map<string, read.Event[]>();

  /** Whether it found something in the object. What it cannot read says nothing. */
  add({ group, kind, namespace, name, value }: Omit<Manifest, "file" | "outline">): boolean {
    const key = keyOf({ namespace, name });
    const keep = <T>(found: T | undefined, put: (found: T) => unknown): boolean => {
      if (found !== undefined) put(found);
      return found !== undefined;
    };
    switch (`${group}/${kind}`) {
      case "/Pod":
        return keep(read.podEvidence.safeParse(value).data, (pod) => this.#pods.set(key, pod));
      case "/Node":
        return keep(read.nodeEvidence.safeParse(value).data, (node) => this.#nodes.set(key, node));
      case "/PersistentVolume":
        return keep(read.volumeEvidence.safeParse(value).data, (reach) => this.volumes.set(key, reach));
      case "karpenter.sh/NodeClaim":
        return keep(read.nodeClaimEvidence.safeParse(value).data, (claim) => {
          this.nodeClaims.set(key, claim);
          this.startupTaints.set(claim.nodeName, claim.startupTaints);
        });
      case "coordination.k8s.io/Lease":
        return name === NAME && keep(read.leaseEvidence.safeParse(value).data, (lease) => this.leases.push(lease));
      case "/Event":
      case "events.k8s.io/Event":
        return keep(read.eventEvidence.safeParse(value).data, (event) => {
          this.#events.get(event.about)?.push(event) ?? this.#events.set(event.about, [event]);
        });
      default:
        return false;
    }
  }

  ofPod(pod: Meta): read.PodEvidence {
    return this.#pods.get(keyOf(pod)) ?? SILENT_POD;
  }

  ofNode({ name }: Meta): read.NodeEvidence {
    return this.#nodes.get(name) ?? SILENT_NODE;
  }

  /** The newest first, without those of an earlier object of that name. */
  eventsOf(kind: string, object: Pick<Meta, "namespace" | "name" | "uid">): read.Event[] {
    return (this.#events.get(`${kind} ${keyOf(object)}`) ?? NONE)
      .filter(({ uid }) => !uid || !object.uid || uid === object.uid)
      .sort((a, b) => b.at - a.at);
  }
}
