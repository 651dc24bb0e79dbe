import { type Api, hasStatus, pathOf } from "../kube/api.ts";
import { type Listing, pagesOf, whileAlive } from "../kube/pages.ts";
import { FORECAST } from "../objects/mark-keys.ts";
import { messageOf, RemoteError } from "../plumbing/errors.ts";
import { fewAtATime } from "../plumbing/turns.ts";
import type { ControllerOptions } from "./kind.ts";
import type { Controller } from "./reconciler.ts";
import { type Bearer, forecast, limits, markers, nodeMarks, opening, type Removal, showsLimits } from "./removals.ts";

const BEARERS = {
  Pod: { group: "", version: "v1", plural: "pods" },
  Node: { group: "", version: "v1", plural: "nodes" },
  CSINode: { group: "storage.k8s.io", version: "v1", plural: "csinodes" },
};

type Kind = keyof typeof BEARERS;

const KINDS = Object.keys(BEARERS) as readonly Kind[];

/** Kubernetes puts it on the pods of DaemonSets, and most markers are on those. */
const DAEMON = "pod-template-generation";

const PAGE_BYTES = 256 * 1024;
const WRITE_TIMEOUT_MS = 10_000;
const AT_ONCE = 8;
const CONFLICT_ATTEMPTS = 5;

export interface SweepOptions {
  readonly api: Pick<Api, "call" | "bytes">;
  /** slotkeeper's own. */
  readonly namespace: string;
  readonly dryRun?: boolean;
  /** Once it is aborted, no further call is made. */
  readonly signal?: AbortSignal;
  /** Told of each thing that is removed, and with `failure` of each that could not be. */
  report(what: string, failure?: string): void;
}

/** One list, and what to take off the objects in it. */
interface Step extends Listing {
  readonly kind: Kind;
  readonly namespace?: string;
  removal(object: Bearer): Removal | undefined;
}

async function remove(
  { kind, removal }: Step,
  listed: Bearer,
  { api, dryRun, signal, report }: SweepOptions,
): Promise<void> {
  let call = removal(listed);
  if (!call) return;
  const { what } = call;
  const path = pathOf(BEARERS[kind], listed.metadata.namespace, listed.metadata.name);
  try {
    for (let attempt = 1; call && !dryRun; attempt++) {
      if (signal?.aborted) return;
      try {
        const { method, body } = call;
        // Unlike the client's own timeout, this one leaves no timer behind, of which there would be thousands.
        await whileAlive(WRITE_TIMEOUT_MS, undefined, (signal) => api.bytes(method, path, { body, signal }));
        break;
      } catch (error) {
        if (!hasStatus(error, 409) || attempt === CONFLICT_ATTEMPTS) throw error;
        call = removal((await api.call("GET", path)) as Bearer);
      }
    }
    report(what);
  } catch (error) {
    if (!hasStatus(error, 404)) report(what, messageOf(error));
  }
}

/** It rejects only if the list fails. */
async function take(step: Step, options: SweepOptions): Promise<void> {
  const { kind, namespace, removal, ...listing } = step;
  const path = pathOf(BEARERS[kind], namespace);
  for await (const { items } of pagesOf(options.api, path, options.signal, { ...listing, pageBytes: PAGE_BYTES })) {
    const marked = (items as readonly Bearer[]).filter(removal);
    await fewAtATime(AT_ONCE, marked, (object) => remove(step, object, options));
  }
}

/**
 * Removes every mark from these kinds of object, and first those that keep most pods off. What fails is reported, and
 * does not stop the rest. Limits are opened before their Nodes change, because only then does Karpenter read them.
 */
export async function sweep(options: SweepOptions, kinds = KINDS): Promise<void> {
  const { namespace, signal, report } = options;
  const failed = (kind: Kind, error: unknown): void => {
    if (!signal?.aborted) report(`the marks on ${BEARERS[kind].plural}`, messageOf(error));
  };
  const unlisted = new Map<Kind, unknown>();
  const attempt = async (step: Step, given = options): Promise<void> => {
    if (!kinds.includes(step.kind) || unlisted.has(step.kind)) return;
    await take(step, given).catch((error: unknown) => unlisted.set(step.kind, error));
  };

  const closed = new Set<string>();
  const noteFailure = (what: string, failure?: string): void => {
    if (failure === undefined) return;
    closed.add(what);
    report(what, failure);
  };
  await attempt({ kind: "CSINode", removal: opening }, { ...options, report: noteFailure });

  // While a limit may be closed its copy stays, so that the next sweep has a change to make to the Node.
  const keepsCopies = closed.size > 0 || unlisted.has("CSINode");
  let hasCopies = false;
  const ofNode = (node: Bearer): Removal | undefined => {
    hasCopies ||= showsLimits(node);
    return nodeMarks(node, keepsCopies);
  };
  // A limit that could not be opened stays too: removing it would wake no pod.
  const ofCsiNode = (csiNode: Bearer): Removal | undefined => {
    const removal = limits(csiNode);
    return removal && closed.has(removal.what) ? undefined : removal;
  };
  await attempt({ kind: "Node", removal: ofNode });
  await attempt({ kind: "Pod", labelSelector: DAEMON, metadataOnly: true, removal: markers });
  await attempt({ kind: "Pod", namespace, labelSelector: FORECAST, removal: forecast });
  await attempt({ kind: "CSINode", removal: ofCsiNode });
  await attempt({ kind: "Pod", labelSelector: `!${DAEMON}`, metadataOnly: true, removal: markers });

  // A cluster without volume limits takes no right to CSINodes.
  if (!hasCopies && hasStatus(unlisted.get("CSINode"), 403)) unlisted.delete("CSINode");
  for (const [kind, error] of unlisted) failed(kind, error);
}

/**
 * Removes the marks that an earlier config left on kinds that no rule reads now. Nothing watches those, so no other
 * controller can. Its keys are kinds, and each is swept once.
 */
export function leftovers({ engine, api, namespace, log }: ControllerOptions): Controller {
  const left = new Set(KINDS.filter((kind) => !engine.rules.some(({ reads }) => reads.includes(kind))));

  /** An account that may not even list the kind was not meant to look after it. */
  function isForbidden(kind: Kind): Promise<boolean> {
    return api.bytes("GET", `${pathOf(BEARERS[kind])}?limit=1`, {}).then(
      () => false,
      (error: unknown) => hasStatus(error, 403),
    );
  }

  async function send(kind: Kind): Promise<void> {
    const failures: string[] = [];
    const report = (what: string, failure?: string): void => {
      if (failure) failures.push(`${what}: ${failure}`);
      else log.info({ what }, "removed a mark that no rule wants");
    };
    await sweep({ api, namespace, report }, [kind]);
    if (failures.length > 0 && !(await isForbidden(kind))) throw new RemoteError(failures[0]);
    left.delete(kind);
  }

  return {
    failure: "could not remove a mark that no rule wants",
    keys: () => left,
    follow: () => () => undefined,
    plan: (key) => ({ write: left.has(key as Kind) ? { urgent: true, send: () => send(key as Kind) } : undefined }),
  };
}
