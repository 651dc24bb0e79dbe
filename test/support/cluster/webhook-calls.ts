import { type Api, tolerate } from "./api.ts";
import { pod } from "./manifests.ts";
import { waitFor } from "./wait.ts";

export interface WebhookCalls {
  /** Calls that were answered and allowed. */
  readonly mutating: number;
  readonly validating: number;
  /** Calls that were answered with a denial or a refusal. */
  readonly rejected: number;
  /** Calls that failed or timed out, so that the request went through unjudged. */
  readonly failedOpen: number;
}

/** By client, what a shared API server had counted before the client's scenario. */
const earlier = new WeakMap<Api, WebhookCalls>();

export function countCallsFromStart(api: Api): void {
  earlier.delete(api);
}

export async function countCallsFromNow(api: Api): Promise<void> {
  countCallsFromStart(api);
  earlier.set(api, await webhookCalls(api));
}

/** The API server's own count for this scenario, which holds whatever slotkeeper's modes and log level are. */
export async function webhookCalls(api: Api): Promise<WebhookCalls> {
  const lines = (await api.text("/metrics")).match(/^apiserver_admission_webhook_.*/gm) ?? [];
  const total = (metric: string, ...labels: string[]): number =>
    [...lines]
      .filter((line) => line.startsWith(`apiserver_admission_webhook_${metric}{`))
      .filter((line) => !line.includes('name="reach.slotkeeper.io"'))
      .filter((line) => labels.every((label) => line.includes(label)))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
  const { mutating = 0, validating = 0, rejected = 0, failedOpen = 0 } = earlier.get(api) ?? {};
  return {
    mutating: total("request_total", 'code="200"', 'type="admit"') - mutating,
    validating: total("request_total", 'code="200"', 'type="validating"') - validating,
    rejected: total("rejection_count", "no_error") - rejected,
    failedOpen: total("fail_open_count") - failedOpen,
  };
}

/** A webhook configuration takes effect some time after it is stored. Dry runs find out when. */
export async function waitForWebhooks(api: Api): Promise<void> {
  const pods = "/api/v1/namespaces/default/pods";
  const binding = { apiVersion: "v1", kind: "Binding", metadata: { name: "probe" }, target: { name: "probe" } };
  const before = await webhookCalls(api);
  await waitFor("the API server to call both webhooks", async () => {
    await api.send("POST", `${pods}?dryRun=All`, pod("probe", { claims: ["probe"] }));
    await api.send("POST", `${pods}/probe/binding?dryRun=All`, binding).catch(tolerate(404));
    const now = await webhookCalls(api);
    return now.mutating > before.mutating && now.validating > before.validating;
  });
}
