/** CPU in millicores, memory in bytes. */
export interface Requests {
  readonly cpu: number;
  readonly memory: number;
}

export const NO_REQUESTS: Requests = { cpu: 0, memory: 0 };

type Amounts = Partial<Requests> | null;

export interface Resources {
  readonly requests?: Amounts;
  readonly limits?: Amounts;
}

interface Container {
  readonly resources?: Resources | null;
  readonly restartPolicy?: string | null;
}

export interface PodResources {
  readonly containers?: readonly Container[] | null;
  readonly initContainers?: readonly Container[] | null;
  readonly resources?: Resources | null;
  readonly overhead?: Partial<Requests> | null;
}

/** The API server copies a limit into a missing request. Templates and files have not been through that yet. */
function requested({ resources }: Container, resource: keyof Requests): number {
  return resources?.requests?.[resource] ?? resources?.limits?.[resource] ?? 0;
}

/** What the kubelet has applied, and what it has set aside. During a resize, they and the spec can all differ. */
interface Granted {
  readonly resources?: Resources | null;
  readonly allocatedResources?: Partial<Requests> | null;
}

interface Named {
  readonly name?: string | null;
}

interface NamedContainers extends PodResources {
  readonly containers?: readonly (Container & Named)[] | null;
  readonly initContainers?: readonly (Container & Named)[] | null;
}

interface PodStatus extends Granted {
  readonly containerStatuses?: readonly (Granted & Named)[] | null;
  readonly initContainerStatuses?: readonly (Granted & Named)[] | null;
  readonly conditions?: readonly { readonly type: string; readonly reason?: string | null }[] | null;
  /** What the condition PodResizePending replaced in Kubernetes 1.33. */
  readonly resize?: string | null;
}

interface Resize {
  readonly pod: Granted;
  readonly containers: ReadonlyMap<Named["name"], Granted>;
  /** The node can never grant the spec, so the scheduler keeps no room for it. */
  readonly infeasible: boolean;
}

function resizeOf(status: PodStatus): Resize {
  const containers = new Map<Named["name"], Granted>();
  for (const each of status.containerStatuses ?? []) containers.set(each.name, each);
  for (const each of status.initContainerStatuses ?? []) containers.set(each.name, each);
  const pending = status.conditions?.find(({ type }) => type === "PodResizePending");
  return { pod: status, containers, infeasible: (pending ? pending.reason : status.resize) === "Infeasible" };
}

function effective(pod: NamedContainers, resource: keyof Requests, resize: Resize | undefined): number {
  const charged = (asked: number, granted: Granted | undefined): number =>
    granted?.resources
      ? Math.max(
          resize?.infeasible ? 0 : asked,
          granted.resources.requests?.[resource] ?? 0,
          granted.allocatedResources?.[resource] ?? 0,
        )
      : asked;
  const lasting = (container: Container & Named): number =>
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

/** Like `effectiveRequests`, for a pod whose status may show a resize in place. */
export function chargedRequests(pod: NamedContainers, status: PodStatus | null | undefined): Requests {
  const resize = status ? resizeOf(status) : undefined;
  const cpu = effective(pod, "cpu", resize);
  const memory = effective(pod, "memory", resize);
  return cpu === 0 && memory === 0 ? NO_REQUESTS : { cpu, memory };
}

/** What the scheduler charges for a pod: init containers, sidecars, pod-level resources and overhead included. */
export function effectiveRequests(pod: PodResources): Requests {
  return chargedRequests(pod, undefined);
}

/** The same for any other resource, such as a GPU. The amounts must have been parsed. */
export function effectiveRequest(pod: PodResources, resource: string): number {
  return effective(pod, resource as keyof Requests, undefined);
}
