import { type Api, tolerate } from "./api.ts";
import { pod } from "./manifests.ts";
import { waitFor } from "./wait.ts";

export interface WebhookCalls {
  /** Calls that were answered and allowed. */
  readonly mutating: number;
  readonly validating: number;
  /** Calls that failed or timed out, so that the request went through unjudged. */
  readonly failedOpen: number;
}

/** The API server's own count since it started, which holds whatever slotkeeper's modes and log level are. */
export async function webhookCalls(api: Api): Promise<WebhookCalls> {
  const lines = (await api.text("/metrics")).split("\n");
  const total = (metric: string, ...labels: string[]): number =>
    lines
      .filter((line) => line.startsWith(`apiserver_admission_webhook_${metric}{`))
      .filter((line) => labels.every((label) => line.includes(label)))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
  return {
    mutating: total("request_total", 'code="200"', 'type="admit"'),
    validating: total("request_total", 'code="200"', 'type="validating"'),
    failedOpen: total("fail_open_count"),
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
