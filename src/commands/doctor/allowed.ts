/** What `--save` may write of the maps, lists and texts that readers take whole, and of which rules read a part. */

import { onlyWhatIsRead } from "../../cluster/drivers/juicefs-patches.ts";
import type { Config } from "../../config/schema.ts";
import { readUserData } from "../../ec2/user-data.ts";
import type { KeyFilter } from "../../kube/compact.ts";
import { KUBELET_CONVERSION } from "../../objects/karpenter.ts";
import { type Fields, fieldsOf, isFields, itemsOf } from "../../plumbing/values.ts";
import { keysRead } from "../../rules/index.ts";

/** In place of a text of which only the presence counts. */
const SOME = "...";

const ANNOTATIONS =
  /^(volume-limit\.slotkeeper\.io\/|capacity\.topolvm\.(io|cybozu\.com)\/|storageclass(\.beta)?\.kubernetes\.io\/is-default-class$|volume\.beta\.kubernetes\.io\/storage-class$|k8s\.amazonaws\.com\/eniConfig$)/;
const PARAMETERS = /(^|\/)(device-class|fstype|thin(-?provision(ing|ed)?)?)$/i;
const VARIABLES = new Set([
  ...["ENABLE_PREFIX_DELEGATION", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "ENABLE_POD_ENI", "ENABLE_IPv6", "MAX_ENI"],
  ...["ENABLE_MULTI_NIC", "AWS_FEATURE_GATES", "ENI_CONFIG_LABEL_DEF", "ENI_CONFIG_ANNOTATION_DEF"],
  ...["ENABLE_SUBNET_DISCOVERY", "RESERVED_ENIS", "FEATURE_GATES", "DISABLE_TAINT_WATCHER", "DRIVER_NAME"],
  ...["MOUNTER_MODE", "MOUNTPOINT_NAMESPACE", "JUICEFS_MOUNT_NAMESPACE", "STORAGE_CLASS_SHARE_MOUNT", "FS_SHARE_MOUNT"],
]);
const SWITCH = /^--?(by-process|mount-host-network|enable-csi-node-aware-scheduling)$/;
const FLAG = /^--?(config|driver|namespace|reserved-enis|(aws-)?feature-gates)$/;
/** What the values of those variables and flags look like: words, gates and references to variables. */
const SETTING = /^([\w.,-]|=(true|false)\b|\$\(\w+\)|(?<=\.(io|com))\/)*$/;
/** By this a DaemonSet shows which driver it registers. */
const SOCKET = /\/plugins\/[\w.-]+\//;

export function only(map: unknown, isKept: KeyFilter): Fields {
  return Object.fromEntries(Object.entries(fieldsOf(map)).filter(([key, value]) => isKept(key, String(value))));
}

function mapValues(map: unknown, change: (value: unknown, key: string) => unknown): Fields {
  return Object.fromEntries(Object.entries(fieldsOf(map)).map(([key, value]) => [key, change(value, key)]));
}

const scalars = (map: unknown): Fields => mapValues(map, (value) => (typeof value === "object" ? SOME : value));
const setting = (value: string): string => (SETTING.test(value) ? value : SOME);

function flagsIn(args: unknown): string[] {
  const words = itemsOf(args).flatMap((arg) => String(arg).trim().split(/\s+/));
  const allowed = (flag: string, value: string): string => (flag.endsWith("config") ? value && SOME : setting(value));
  const kept = words.map((word, position) => {
    const [name = "", before = ""] = [word.split("=", 1)[0], words[position - 1]];
    if (!FLAG.test(name) && !SWITCH.test(name))
      return FLAG.test(before) ? allowed(before, word) : (SOCKET.exec(word)?.[0] ?? SOME);
    return name === word ? word : `${name}=${allowed(name, word.slice(name.length + 1))}`;
  });
  return kept.filter((word, position) => word !== SOME || kept[position - 1] !== SOME);
}

/** Those that are read, and those to which they or the flags that are read refer. */
function variablesIn(env: unknown, { command, args }: Fields): Fields[] {
  const all = itemsOf(env).filter(isFields);
  const values = all.flatMap(({ name, value }) => (VARIABLES.has(String(name)) ? setting(String(value)) : []));
  const read = [...flagsIn(command), ...flagsIn(args), ...values].join();
  return all.flatMap<Fields>(({ name, value, valueFrom }) => {
    const socket = SOCKET.exec(String(value))?.[0];
    if (!VARIABLES.has(String(name)) && !read.includes(`$(${name})`)) return socket ? { name, value: socket } : [];
    if (!valueFrom) return { name, value: setting(String(value ?? "")) };
    const fieldPath = "metadata.namespace";
    const isOwnNamespace = fieldsOf(fieldsOf(valueFrom).fieldRef).fieldPath === fieldPath;
    return { name, valueFrom: isOwnNamespace ? { fieldRef: { fieldPath } } : {} };
  });
}

/** A userData that says the same of maxPods, and nothing else. */
function maxPodsIn(userData: string): string | undefined {
  const { flag, config, expression, toml, script, problem, setsReservedMemory } = readUserData(userData);
  const flags = flag === undefined ? undefined : [`--max-pods=${flag}`];
  const kubeReserved = setsReservedMemory && { memory: SOME };
  const kubelet = { flags, config: { maxPods: config, kubeReserved }, maxPodsExpression: expression };
  const parts = [
    (flag ?? config ?? expression ?? kubeReserved) !== undefined &&
      JSON.stringify({ kind: "NodeConfig", spec: { kubelet } }),
    toml !== undefined && `settings.kubernetes.max-pods = ${toml}`,
    script !== undefined && `#!/bin/sh\nkubelet --max-pods=${script}`,
    problem !== undefined && "#!/bin/sh\nkubelet --max-pods=$UNREADABLE",
  ].filter(Boolean);
  const body = parts.map((part) => `\n--part\n${part}`).join("");
  return body ? `Content-Type: multipart/mixed; boundary=part\n${body}\n--part--` : undefined;
}

/** Of the other fields only the names are read, for a misspelt one. */
function kubeletIn(kubelet: unknown): Fields {
  return mapValues(kubelet, (value, key) => {
    if (/^(kubeReserved|systemReserved)$/.test(key)) return scalars(value);
    if (/^eviction(Hard|Soft)$/.test(key)) return scalars(only(value, (signal) => signal === "memory.available"));
    return key === "maxPods" || key === "podsPerCore" ? value : SOME;
  });
}

function convertedKubelet(annotation: unknown): string {
  try {
    return JSON.stringify(kubeletIn(JSON.parse(String(annotation))));
  } catch {
    return SOME;
  }
}

/** By a field's name, what is kept of its value. Undefined is nothing. */
export type Allowed = ReadonlyMap<string, (value: unknown, parent: Fields) => unknown>;

export function allowedBy(config: Config): Allowed {
  const isRead = keysRead(config);
  const attributes = new Set<unknown>(["authenticationSource"]);
  for (const { requestAttributes, cacheAttributes: cache, onlyWith } of config.drivers) {
    const named = [...Object.values(requestAttributes ?? {}).flat(), cache?.className, cache?.size];
    for (const key of [...named, ...Object.keys({ ...onlyWith, ...cache?.onlyWith })]) attributes.add(key);
  }
  const standIns = new Map<unknown, number>();
  /** Classes are compared by all their parameters, so equal values stay equal. A `$` shows a template. */
  const standIn = (value: unknown): unknown => {
    if (!standIns.has(value)) standIns.set(value, standIns.size + 1);
    return value && `${String(value).includes("$") ? "$" : ""}hidden-${standIns.get(value)}`;
  };
  const showsHandle = (driver: unknown): boolean =>
    config.drivers.some(({ name, volumeShownBy }) => name === driver && volumeShownBy?.as === "handle");
  const amounts = ["requests", "limits", "overhead", "allocatable", "allocatedResources"];
  return new Map(
    Object.entries<(value: unknown, parent: Fields) => unknown>({
      ...Object.fromEntries([...amounts, "nodeSelector", "matchLabels"].map((name) => [name, scalars])),
      // A pool's usage. A container's `resources` has a shape of its own.
      resources: scalars,
      // Which of them count is known only once every selector has been seen.
      labels: scalars,
      annotations: (map) =>
        mapValues(
          only(map, (key, value) => ANNOTATIONS.test(key) || key === KUBELET_CONVERSION || isRead(key, value)),
          (value, key) => (key === KUBELET_CONVERSION ? convertedKubelet(value) : value),
        ),
      volumeAttributes: (map) => only(map, (key) => attributes.has(key)),
      volumeHandle: (handle, { driver }) =>
        showsHandle(driver) && !/:\/\/|=/.test(String(handle)) ? handle : standIn(handle),
      parameters: (map) =>
        mapValues(map, (value, key) => (attributes.has(key) || PARAMETERS.test(key) ? value : standIn(value))),
      tags: (map) => scalars(only(map, (key) => key === "kubernetes.io/role/cni")),
      ports: (ports) =>
        itemsOf(ports).flatMap((port) =>
          fieldsOf(port).hostPort ? only(port, (key) => /^(hostPort|hostIP|protocol)$/.test(key)) : [],
        ),
      image: (image) => String(image).split("/").at(-1),
      command: flagsIn,
      args: flagsIn,
      env: variablesIn,
      kubelet: kubeletIn,
      userData: (text) => maxPodsIn(String(text)),
      "config.yaml": (text) => onlyWhatIsRead(String(text)),
    }),
  );
}
