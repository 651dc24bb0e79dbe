import { modeOf } from "../../cluster/facts.ts";
import type { Config } from "../../config/schema.ts";
import { Engine } from "../../engine/engine.ts";
import type { Api } from "../../kube/api.ts";
import { NAME, WATCHDOG_NAME } from "../../kube/installation.ts";
import { keyOf } from "../../objects/fields.ts";
import { InputError, messageOf } from "../../plumbing/errors.ts";
import { didYouMean, quote } from "../../plumbing/text.ts";
import { kindsRead, RULE_NAMES } from "../../rules/index.ts";
import { checkReach, type Reach } from "../../server/reach.ts";
import { mayLimit } from "../../steering/limit-probe.ts";
import { STEERING } from "../../steering/new-pod.ts";
import { type StandingMark, standingMarks } from "../../steering/standing.ts";
import { inListingOrder, listCluster } from "../read-cluster.ts";
import { type Install, type Pods, readInstall, storedExpiry } from "./install.ts";
import { type Preview, previewOf } from "./preview.ts";

export interface Mark extends Omit<StandingMark, "since" | "keepsOff"> {
  readonly ageSeconds: number | null;
  readonly keepsOff: readonly string[];
}

/** Also the JSON output. */
export interface Status extends Pick<Install, "namespace" | "image" | "replicas" | "watchdog" | "leader"> {
  /** Null if nothing is known to be wrong, but the reach check could not be made. */
  readonly healthy: boolean | null;
  readonly problems: readonly string[];
  /** Of the replica that answered. */
  readonly version: string | null;
  readonly certificateExpires: string | null;
  readonly rules: Readonly<Record<string, string>>;
  readonly nodeSelector: Config["nodeSelector"];
  /** How pods with companions are steered, or would be if the rule enforced. */
  readonly mechanism: { readonly name: "volume-limits" | "markers"; readonly why: string };
  readonly reach: readonly Reach[];
  readonly marks: readonly Mark[];
  readonly preview: (Omit<Preview, "marked"> & { readonly marked: readonly Mark[] }) | null;
}

/** As for the alert. */
const EXPIRING_MS = 7 * 86_400_000;

/** False if a webhook is not reached, and null if that could not be found out. */
export function isReached(reach: readonly Reach[]): boolean | null {
  const others = reach.filter(({ outcome }) => outcome !== "reached");
  return others.length === 0 || (others.every(({ outcome }) => outcome === "unknown") ? null : false);
}

function problemsOf({ namespace, replicas, watchdog, leader, now }: Install, expires: number | undefined): string[] {
  const kubectl = `Run: kubectl -n ${namespace}`;
  const short = (name: string, pods: Pods | null): string | false => {
    if (pods?.wanted === 0) return `The Deployment ${name} is scaled to 0. Repeat your helm upgrade or kubectl apply.`;
    return !!pods && pods.ready < pods.wanted && `The Deployment ${name} lacks ready pods. ${kubectl} describe pods`;
  };
  return [
    short(NAME, replicas),
    short(WATCHDOG_NAME, watchdog),
    replicas && !leader && `No replica holds the Lease, so no mark is kept current. ${kubectl} logs deployment/${NAME}`,
    expires !== undefined &&
      expires - now < EXPIRING_MS &&
      "The certificate has less than 7 days left. Read the leader's log, or renew it where it is issued.",
  ].filter((each) => typeof each === "string");
}

function mechanismOf(volumeLimits: boolean, config: Config): Status["mechanism"] {
  const why =
    config.volumeLimits === undefined
      ? `the API server ${volumeLimits ? "lets" : "does not let"} slotkeeper change a CSINode's count`
      : `the config sets volumeLimits to ${volumeLimits}`;
  return { name: volumeLimits ? "volume-limits" : "markers", why };
}

export async function statusOf(
  api: Api,
  only: string | undefined,
  flags: { namespace?: string; config?: string; port?: number },
): Promise<Status> {
  const install = await readInstall(api, flags);
  const { namespace, image, replicas, watchdog, leader, config, now } = install;
  const [reach, cluster] = await Promise.all([
    checkReach(api, namespace, flags.port ?? install.port),
    listCluster(api, inListingOrder(kindsRead(config))),
  ]);
  const all = [...cluster.view.list("Node")].sort((a, b) => a.name.localeCompare(b.name));
  const nodes = all.filter(({ name }) => only === undefined || name === only);
  if (only !== undefined && nodes.length === 0) {
    throw new InputError(
      `there is no node ${quote(only)}.${didYouMean(
        only,
        all.map(({ name }) => name),
      )}`,
    );
  }

  const replica = reach.find((each) => each.replica)?.replica ?? {};
  const expires = Number(replica.expires) || (await storedExpiry(api, namespace));
  const ask = (): Promise<boolean> =>
    mayLimit(api, cluster.view, false).catch((error: unknown) => {
      throw new InputError(`cannot ask about volume limits: ${messageOf(error)}`);
    });
  const volumeLimits = config.volumeLimits ?? (replica.volumeLimits ? replica.volumeLimits === "true" : await ask());
  const engine = new Engine({ steering: STEERING, cluster, config: { ...config, volumeLimits }, clock: () => now });
  const preview = await previewOf(engine, nodes, install.excluded, only);
  const shown = ({ since, keepsOff, ...mark }: StandingMark): Mark => ({
    ...mark,
    ageSeconds: since === undefined ? null : Math.max(0, Math.floor((now - since) / 1000)),
    keepsOff: keepsOff.map(keyOf),
  });
  const problems = problemsOf(install, expires);
  return {
    healthy: problems.length === 0 && isReached(reach),
    problems,
    namespace,
    version: replica.version ?? null,
    image,
    replicas,
    leader,
    watchdog,
    certificateExpires: expires === undefined ? null : new Date(expires).toISOString(),
    rules: Object.fromEntries(RULE_NAMES.map((name) => [name, modeOf(config, name)])),
    nodeSelector: config.nodeSelector,
    mechanism: mechanismOf(volumeLimits, config),
    reach,
    marks: nodes.flatMap((node) => standingMarks(node, engine)).map(shown),
    preview: preview ? { ...preview, marked: preview.marked.map(shown) } : null,
  };
}
