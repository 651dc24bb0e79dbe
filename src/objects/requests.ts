/** CPU in millicores, memory in bytes. */
export interface Requests {
  readonly cpu: number;
  readonly memory: number;
  /** By the kubelet's name, such as `nvidia.com/gpu`. Absent if there is no other. */
  readonly others?: Readonly<Record<string, number>>;
}

export const NO_REQUESTS: Requests = { cpu: 0, memory: 0 };

/** The names that callers of the library know. A parsed pod's amounts have the others too. */
type Name = "cpu" | "memory";
type Amounts = Readonly<Partial<Record<Name, number>>> | null;

export interface Resources {
  readonly requests?: Amounts;
  readonly limits?: Amounts;
}

interface Container {
  readonly name?: string | null;
  readonly resources?: Resources | null;
  readonly restartPolicy?: string | null;
}

export interface PodResources {
  readonly containers?: readonly Container[] | null;
  readonly initContainers?: readonly Container[] | null;
  readonly resources?: Resources | null;
  readonly overhead?: Amounts;
}

/** The API server copies a limit into a missing request. Templates and files have not been through that yet. */
function requested({ resources }: Container, resource: Name): number {
  return resources?.requests?.[resource] ?? resources?.limits?.[resource] ?? 0;
}

/** What the kubelet has applied, and what it has set aside. During a resize, they and the spec can all differ. */
interface Granted {
  readonly resources?: Resources | null;
  readonly allocatedResources?: Amounts;
}

interface PodStatus extends Granted {
  readonly containerStatuses?: readonly (Granted & Container)[] | null;
  readonly initContainerStatuses?: readonly (Granted & Container)[] | null;
  readonly conditions?: readonly { readonly type: string; readonly reason?: string | null }[] | null;
  /** What the condition PodResizePending replaced in Kubernetes 1.33. */
  readonly resize?: string | null;
}

interface Resize {
  readonly pod: Granted;
  readonly containers: ReadonlyMap<Container["name"], Granted>;
  /** The node can never grant the spec, so the scheduler keeps no room for it. */
  readonly infeasible: boolean;
}

function resizeOf(status: PodStatus): Resize {
  const containers = new Map<Container["name"], Granted>();
  for (const each of status.containerStatuses ?? []) containers.set(each.name, each);
  for (const each of status.initContainerStatuses ?? []) containers.set(each.name, each);
  const pending = status.conditions?.find(({ type }) => type === "PodResizePending");
  return { pod: status, containers, infeasible: (pending ? pending.reason : status.resize) === "Infeasible" };
}

function effective(pod: PodResources, resource: Name, resize: Resize | undefined): number {
  const charged = (asked: number, granted: Granted | undefined): number =>
    granted?.resources
      ? Math.max(
          resize?.infeasible ? 0 : asked,
          granted.resources.requests?.[resource] ?? 0,
          granted.allocatedResources?.[resource] ?? 0,
        )
      : asked;
  const lasting = (container: Container): number =>
    charged(requested(container, resource), resize?.containers.get(container.name));
  let running = 0;
  let peak = 0;
  for (const container of pod.initContainers ?? []) {
    if (container.restartPolicy === "Always") running += lasting(container);
    else peak = Math.max(peak, running + requested(container, resource));
  }
  for (const container of pod.containers ?? []) running += lasting(container);
  const podLevel = pod.resources?.requests?.[resource];
  const total =
    podLevel === undefined
      ? Math.max(peak, running) || (pod.resources?.limits?.[resource] ?? 0)
      : charged(podLevel, resize?.pod);
  return total + (pod.overhead?.[resource] ?? 0);
}

/** No node offers more kinds, and a pod may name thousands. */
const MOST_OTHERS = 16;

function otherNames({ containers, initContainers, resources, overhead }: PodResources): Name[] {
  const names: Name[] = [];
  const note = (amounts: Amounts | undefined, overriding?: Amounts): void => {
    for (const key in amounts) {
      const name = key as Name;
      const amount = overriding?.[name] ?? amounts[name];
      const isNew = key !== "cpu" && key !== "memory" && amount && !names.includes(name);
      if (isNew && names.length < MOST_OTHERS) names.push(name);
    }
  };
  for (const each of [...(containers ?? []), ...(initContainers ?? []), { resources }]) {
    note(each.resources?.requests);
    note(each.resources?.limits, each.resources?.requests);
  }
  note(overhead);
  return names;
}

/** Like `effectiveRequests`, with every other resource. The status may show a resize in place. */
export function chargedRequests(pod: PodResources, status?: PodStatus | null): Requests {
  const resize = status ? resizeOf(status) : undefined;
  const cpu = effective(pod, "cpu", resize);
  const memory = effective(pod, "memory", resize);
  const others = otherNames(pod)
    .map((name) => [name, effective(pod, name, resize)] as const)
    .filter(([, amount]) => amount > 0);
  if (others.length > 0) return { cpu, memory, others: Object.fromEntries(others) };
  return cpu === 0 && memory === 0 ? NO_REQUESTS : { cpu, memory };
}

/** What the scheduler charges for a pod: init containers, sidecars, pod-level resources and overhead included. */
export function effectiveRequests(pod: PodResources): Requests {
  return { cpu: effective(pod, "cpu", undefined), memory: effective(pod, "memory", undefined) };
}
