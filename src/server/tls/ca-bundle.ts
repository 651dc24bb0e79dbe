import { z } from "zod";
import type { Api } from "../../kube/api.ts";
import { WEBHOOK_PATHS } from "../../kube/installation.ts";
import { parseAs } from "../../objects/unreadable.ts";

const configurationSchema = z.object({
  metadata: z.object({ resourceVersion: z.string() }),
  webhooks: z.array(z.looseObject({ clientConfig: z.looseObject({ caBundle: z.string().optional() }) })).default([]),
});

/** Whether a webhook of ours has a bundle, as it does once an install has served. */
export async function hasBundle(api: Api): Promise<boolean> {
  for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) {
    const raw = await api.get(path);
    const webhooks = raw === undefined ? [] : parseAs(kind, configurationSchema, raw).webhooks;
    if (webhooks.some(({ clientConfig }) => clientConfig.caBundle)) return true;
  }
  return false;
}

/** Gives every webhook of ours the bundle. Resolves to whether they all had it already. */
export async function publishBundle(api: Api, authorities: string): Promise<boolean> {
  const caBundle = Buffer.from(authorities).toString("base64");
  let wasCurrent = true;
  for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) {
    const raw = await api.get(path);
    if (raw === undefined) continue;
    const { metadata, webhooks } = parseAs(kind, configurationSchema, raw);
    if (webhooks.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) continue;
    wasCurrent = false;
    const updated = webhooks.map((webhook) => ({ ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } }));
    await api.call("PATCH", path, { body: { metadata, webhooks: updated } });
  }
  return wasCurrent;
}
