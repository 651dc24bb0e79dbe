import { parse as parseToml } from "smol-toml";
import { parseAllDocuments } from "yaml";
import { BoundedCache } from "../plumbing/cache.ts";
import { itemsOf, valueAt } from "../plumbing/values.ts";

/** Four times what EC2 accepts. */
export const MAX_USER_DATA_LENGTH = 65_536;
const MAX_MIME_DEPTH = 3;

/** YAML is slow to parse, by the token. A NodeConfig has about a hundred of these marks. */
const MOST_YAML_MARKS = 2000;
const YAML_MARK = /[\n,:?[\]{}]|- /g;

/** What the parts of one userData may still take. */
interface Budget {
  marks: number;
}

/** Each way in which userData can set maxPods. Which of them counts depends on the AMI family. */
export interface UserData {
  /** `--max-pods` in a NodeConfig's `spec.kubelet.flags`. */
  readonly flag?: number;
  /** A NodeConfig's `spec.kubelet.maxPodsExpression`. */
  readonly expression?: string;
  /** A NodeConfig's `spec.kubelet.config.maxPods`. */
  readonly config?: number;
  /** Bottlerocket's `settings.kubernetes.max-pods`. */
  readonly toml?: number;
  readonly script?: number;
  /** A NodeConfig or Bottlerocket's settings state the memory to reserve. */
  readonly setsReservedMemory?: true;
  /** Why a mention of maxPods could not be read. */
  readonly problem?: string;
}

/** Its spellings in fields, flags, TOML and variables. */
export const MAX_PODS = /max[-_]?pods/i;

function setting(field: "flag" | "config" | "toml" | "script", value: unknown): UserData {
  if (value === undefined) return {};
  const literal = (typeof value === "string" || typeof value === "number") && /^\d{1,9}$/.test(String(value));
  return literal ? { [field]: Number(value) } : { problem: "its maxPods is not a plain number" };
}

function reserving(reserved: unknown): UserData {
  return valueAt(reserved, ["memory"]) === undefined ? {} : { setsReservedMemory: true };
}

/** Later parts win, as in nodeadm and on the kubelet's command line. */
function merge(parts: readonly UserData[]): UserData {
  return parts.reduce((all, part) => Object.assign(all, part), {});
}

function lastMatch(text: string, pattern: RegExp): string | undefined {
  return [...text.matchAll(pattern)].at(-1)?.[1];
}

const FLAG = /(?<![\w-])--max-pods[= ] {0,8}\\?["']?([^\s"'\\;]+)/g;
const CONFIG_FIELD = /\bmaxPods\\?"? {0,8}[:=] {0,8}([^\s"',;}/]+)/g;

function readNodeConfig(document: unknown): UserData {
  if (valueAt(document, ["kind"]) !== "NodeConfig") return {};
  const kubelet = valueAt(document, ["spec", "kubelet"]);
  const flags = valueAt(kubelet, ["flags"]);
  const expression = valueAt(kubelet, ["maxPodsExpression"]);
  const commandLine = itemsOf(flags)
    .filter((flag) => typeof flag === "string")
    .join(" ");
  return merge([
    setting("flag", lastMatch(commandLine, FLAG)),
    setting("config", valueAt(kubelet, ["config", "maxPods"])),
    typeof expression === "string" ? { expression } : {},
    reserving(valueAt(kubelet, ["config", "kubeReserved"])),
  ]);
}

function readYaml(text: string, budget: Budget): UserData {
  budget.marks -= text.match(YAML_MARK)?.length ?? 0;
  if (budget.marks < 0) return { problem: `its YAML has over ${MOST_YAML_MARKS} lines, keys and items` };
  // The check for duplicate keys is quadratic.
  const documents = parseAllDocuments(text, { merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "error" });
  if (documents.some(({ errors }) => errors.length > 0)) return { problem: "its NodeConfig is not valid YAML" };
  return merge(documents.map((document) => readNodeConfig(document.toJS())));
}

function readScript(text: string): UserData {
  const code = text.replace(/(^|[ \t])#.*/gm, "");
  return setting("script", lastMatch(code, FLAG) ?? lastMatch(code, CONFIG_FIELD));
}

function readBody(text: string, contentType: string, budget: Budget): UserData {
  if (!MAX_PODS.test(text)) return {};
  try {
    if (contentType === "application/node.eks.aws") return readYaml(text, budget);
    if (contentType || text.trimStart().startsWith("#!")) return readScript(text);
    if (/\bkind"?: {0,8}["']?NodeConfig\b/.test(text)) return readYaml(text, budget);
    if (!/^[ \t]*(\[ ?"?settings\b|settings\.)/m.test(text)) return readScript(text);
    const settings = valueAt(parseToml(text), ["settings", "kubernetes"]);
    return merge([setting("toml", valueAt(settings, ["max-pods"])), reserving(valueAt(settings, ["kube-reserved"]))]);
  } catch {
    return { problem: "it is not valid YAML or TOML" };
  }
}

function readEntity(text: string, depth: number, budget: Budget): UserData {
  const entity = text.trimStart();
  if (!/^(MIME-Version|Content-[\w-]+):/i.test(entity)) return readBody(text, "", budget);
  const end = entity.indexOf("\n\n");
  if (end < 0) return readBody(text, "", budget);
  const headers = entity.slice(0, end);
  const body = entity.slice(end + 2);
  const contentType = /^Content-Type: *([\w./+-]+)/im.exec(headers)?.[1]?.toLowerCase() ?? "";
  const boundary = /boundary=(?:"([^"\n]+)"|([^\s;]+))/i.exec(headers);
  if (contentType.startsWith("multipart/") && boundary) {
    if (depth >= MAX_MIME_DEPTH) return { problem: "its MIME parts are nested too deeply" };
    const parts = `\n${body}`.split(`\n--${boundary[1] ?? boundary[2]}`).slice(1);
    return merge(parts.filter((part) => !part.startsWith("--")).map((part) => readEntity(part, depth + 1, budget)));
  }
  const encoded = /^Content-Transfer-Encoding: *base64/im.test(headers);
  return readBody(encoded ? Buffer.from(body, "base64").toString() : body, contentType, budget);
}

const parsed = new BoundedCache<UserData>(64);

export function readUserData(text: string): UserData {
  if (text.length > MAX_USER_DATA_LENGTH) return { problem: `it is over ${MAX_USER_DATA_LENGTH} characters long` };
  return parsed.get(text, () => readEntity(text.replaceAll("\r\n", "\n"), 0, { marks: MOST_YAML_MARKS }));
}
