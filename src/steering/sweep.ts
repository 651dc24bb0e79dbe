import type { Api } from "../kube/api.ts";
import { hasStatus } from "../kube/api.ts";
import { RemoteError } from "../kube/faults.ts";
import { objectPath, objectsOf } from "../kube/live-cluster.ts";
import type { Kind, Objects } from "../model/kinds.ts";
import { KINDS } from "../model/kinds.ts";
import { messageOf, parseAs } from "../model/unreadable.ts";
import { MARK_KINDS, MARKED_KINDS } from "./index.ts";
import type { ControllerOptions, MarkKind } from "./kind.ts";
import type { Controller } from "./reconciler.ts";

export interface SweepOptions {
  readonly api: Api;
  /** slotkeeper's own. */
  readonly namespace: string;
  readonly dryRun: boolean;
  /** A kind of mark to leave as it is. */
  readonly spared?: Pick<MarkKind, "name" | "on">;
  /** Told of each thing that is removed, and with `failure` of each that could not be. */
  report(what: string, failure?: string): void;
}

type Sweep = Omit<SweepOptions, "api"> & Pick<ControllerOptions, "api">;

const AT_ONCE = 16;
const CONFLICT_ATTEMPTS = 5;

async function remove(
  { on, removal }: Pick<MarkKind, "on" | "removal">,
  listed: Objects[Kind],
  { api, namespace, dryRun }: Sweep,
): Promise<void> {
  const path = objectPath(on, listed);
  for (let object = listed, attempt = 1; ; attempt++) {
    const call = removal(object, namespace);
    try {
      if (call && !dryRun) await api.call(call.method, path, { body: call.body });
      return;
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === CONFLICT_ATTEMPTS) throw error;
      object = parseAs<Objects[Kind]>(on, KINDS[on].schema, await api.call("GET", path));
    }
  }
}

/** Marks that go by one name are removed one after the other, and reported once. */
async function unmark(kind: Kind, object: Objects[Kind], options: Sweep): Promise<void> {
  const marks = MARK_KINDS.filter((mark) => mark.on === kind && mark !== options.spared);
  const nameOf = (mark: MarkKind): string | undefined => mark.removal(object, options.namespace)?.what;
  for (const what of new Set(marks.flatMap((mark) => nameOf(mark) ?? []))) {
    try {
      for (const mark of marks) if (nameOf(mark) === what) await remove(mark, object, options);
      options.report(what);
    } catch (error) {
      if (!hasStatus(error, 404)) options.report(what, messageOf(error));
    }
  }
}

async function forEach(kind: Kind, { api }: Sweep, visit: (object: Objects[Kind]) => Promise<void>): Promise<void> {
  for await (const objects of objectsOf(api, kind)) {
    while (objects.length > 0) await Promise.all(objects.splice(0, AT_ONCE).map(visit));
  }
}

/** Sends the patches that go before the removals from a kind. What fails here fails there too, and is reported then. */
export async function open(kind: Kind, options: Sweep): Promise<void> {
  for (const { on, opening } of MARK_KINDS) {
    if (on !== kind || !opening) continue;
    const removal: MarkKind["removal"] = (object) => {
      const body = opening(object);
      return body && { what: "", method: "PATCH", body };
    };
    const ignore = (): void => undefined;
    await forEach(kind, options, (each) => remove({ on, removal }, each, options).catch(ignore)).catch(ignore);
  }
}

/** Lists a kind, and removes every mark from it. It rejects only if the list fails. */
export async function sweep(kind: Kind, options: Sweep): Promise<undefined> {
  await forEach(kind, options, (each) => unmark(kind, each, options));
}

/**
 * Removes the marks that an earlier config left on kinds that no rule reads now. Nothing watches those, so no other
 * controller can. Its keys are kinds, and each is swept once.
 */
export function leftovers({ engine, api, namespace, log }: ControllerOptions): Controller {
  const left = new Set(MARKED_KINDS.filter((kind) => !engine.rules.some(({ reads }) => reads.includes(kind))));

  async function send(kind: Kind): Promise<void> {
    const failures: string[] = [];
    const report = (what: string, failure?: string): void => {
      if (failure) failures.push(`${what}: ${failure}`);
      else log.info({ what }, "removed a mark that no rule wants");
    };
    const options = { api, namespace, dryRun: false, report };
    await open(kind, options);
    await sweep(kind, options).catch((error: unknown) => {
      // An account that may not even list the kind was not meant to look after it.
      if (!hasStatus(error, 403)) throw error;
    });
    if (failures.length > 0) throw new RemoteError(failures[0]);
    left.delete(kind);
  }

  return {
    failure: "could not remove a mark that no rule wants",
    keys: () => left,
    follow: () => () => undefined,
    plan: (key) => ({ write: left.has(key as Kind) ? { urgent: true, send: () => send(key as Kind) } : undefined }),
  };
}
