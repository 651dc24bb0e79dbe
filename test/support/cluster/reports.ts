import type { CoreV1Event } from "@kubernetes/client-node";
import type { Api } from "./api.ts";
import type { Slotkeeper } from "./slotkeeper.ts";

/** slotkeeper's Events with this reason: the message, by the name of the object. */
export async function eventsOf(api: Api, reason: string): Promise<Map<string, string>> {
  const { items } = await api.get<{ items: CoreV1Event[] }>(
    `/api/v1/events?fieldSelector=source=slotkeeper,reason=${reason}`,
  );
  return new Map(items.map(({ involvedObject, message }) => [involvedObject.name ?? "", message ?? ""]));
}

/** The gauge of stranded pods. The config must set `metrics.port`. */
export async function strandedGauge(slotkeeper: Slotkeeper, cause: string): Promise<number> {
  const url = slotkeeper.logs().findLast(({ metricsUrl }) => metricsUrl)?.metricsUrl;
  if (typeof url !== "string") throw new Error("slotkeeper has logged no metricsUrl");
  const lines = (await (await fetch(new URL("/metrics", url))).text()).split("\n");
  return Number(lines.find((line) => line.startsWith(`slotkeeper_stranded_pods{cause="${cause}"}`))?.split(" ")[1]);
}
