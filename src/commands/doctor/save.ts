import { writeFileSync } from "node:fs";
import { onlyWhatIsRead } from "../../cluster/drivers/juicefs-patches.ts";
import type { Config } from "../../config/schema.ts";
import { Evidence } from "../../diagnose/evidence.ts";
import { readUserData } from "../../ec2/user-data.ts";
import { type Fields, fileError, isFields } from "../../input/document.ts";
import { type Manifest, viewKindOf } from "../../input/manifest.ts";
import { KINDS } from "../../objects/kinds.ts";
import { keysRead } from "../../rules/index.ts";

/** `value`, such that whatever is read of it is copied into `copy`. So what is saved cannot drift from what is read. */
function recording(value: object, copy: Record<string, unknown>): object {
  return new Proxy(value, {
    get(target, key) {
      const inner: unknown = Reflect.get(target, key);
      if (typeof key !== "string" || key === "__proto__" || !Object.hasOwn(target, key)) return inner;
      if (typeof inner !== "object" || inner === null) {
        if (key !== "length" || !Array.isArray(target)) copy[key] = inner;
        return inner;
      }
      if (!Object.hasOwn(copy, key)) copy[key] = Array.isArray(inner) ? inner.map(() => ({})) : {};
      return recording(inner, copy[key] as Record<string, unknown>);
    },
  });
}

const ANNOTATIONS = /(^|\.)(slotkeeper\.io|karpenter\.sh|topolvm\.io|(storageclass|volume)(\.beta)?\.kubernetes\.io)\//;
const VARIABLES = /(NAMESPACE|_MODE|^DRIVER_NAME|_SOCK_PATH|_TAINT_WATCHER)$/;
const FLAGS =
  /^--?(config|reserved-enis|by-process|driver|namespace|mount-host-network|kubelet-registration-path|enable-csi-node-aware-scheduling)(=|$)/;
const CREDENTIALS = /secret|passw|token|key|credential|url|options/i;

function only(map: unknown, isKept: (key: string, value: string) => boolean): Fields {
  return Object.fromEntries(
    Object.entries(isFields(map) ? map : {}).filter(([key, value]) => isKept(key, String(value))),
  );
}

function withoutValue(variable: Fields): Fields {
  const isSetting =
    /^(true|false|t|f|\d{0,3})$/i.test(String(variable.value ?? "")) || VARIABLES.test(String(variable.name));
  return isSetting ? variable : { name: variable.name };
}

function flagsIn(args: readonly unknown[]): string[] {
  const words = args.flatMap((arg) => String(arg).split(/\s+/));
  const isValue = (before = ""): boolean => FLAGS.test(before) && !before.includes("=");
  return words.map((word, position) => (FLAGS.test(word) || isValue(words[position - 1]) ? word : "..."));
}

/** A userData that says the same of maxPods, and nothing else. */
function maxPodsIn(userData: string): string | undefined {
  const { flag, config, expression, toml, script, problem } = readUserData(userData);
  const flags = flag === undefined ? undefined : [`--max-pods=${flag}`];
  const kubelet = { flags, config: { maxPods: config }, maxPodsExpression: expression };
  const parts = [
    (flag ?? config ?? expression) !== undefined && JSON.stringify({ kind: "NodeConfig", spec: { kubelet } }),
    toml !== undefined && `settings.kubernetes.max-pods = ${toml}`,
    script !== undefined && `#!/bin/sh\nkubelet --max-pods=${script}`,
    problem !== undefined && "#!/bin/sh\nkubelet --max-pods=$UNREADABLE",
  ].filter(Boolean);
  const body = parts.map((part) => `\n--part\n${part}`).join("");
  return body ? `Content-Type: multipart/mixed; boundary=part\n${body}\n--part--` : undefined;
}

/** Readers take some maps and lists whole, and rules then look up a few of their entries. */
function entriesRead(config: Config): (key: string, value: unknown) => unknown {
  const isRead = keysRead(config);
  return (key, value) => {
    if (key === "annotations") return only(value, (name, text) => ANNOTATIONS.test(name) || isRead(name, text));
    if (key === "volumeAttributes" || key === "parameters") return only(value, (name) => !CREDENTIALS.test(name));
    if (key === "userData") return maxPodsIn(String(value));
    if (key === "config.yaml") return onlyWhatIsRead(String(value));
    if (!Array.isArray(value)) return value;
    if (key === "env") return value.filter(isFields).map(withoutValue);
    return key === "args" || key === "command" ? flagsIn(value) : value;
  };
}

/** The object as a line of a snapshot, with the fields that `doctor` reads and no others. Undefined if it reads none. */
export function saverFor(config: Config): (manifest: Manifest) => string | undefined {
  const replacer = entriesRead(config);
  return (manifest) => {
    const { name, value } = manifest;
    const copy: Record<string, unknown> = { apiVersion: value.apiVersion, kind: value.kind, metadata: { name } };
    const recorded = { ...manifest, value: recording(structuredClone(value), copy) as Fields };
    const kind = viewKindOf(manifest);
    const isInView = kind !== undefined && KINDS[kind].schema.safeParse(recorded.value).success;
    const isEvidence = new Evidence().add(recorded);
    return (kind ? isInView : isEvidence) ? JSON.stringify(copy, replacer) : undefined;
  };
}

export function writeSnapshot(file: string, lines: readonly string[]): void {
  try {
    writeFileSync(file, `{"apiVersion":"v1","kind":"List","items":[\n${lines.join(",\n")}\n]}\n`, { mode: 0o600 });
  } catch (error) {
    throw fileError(file, error);
  }
}
