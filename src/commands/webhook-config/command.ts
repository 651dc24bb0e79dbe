import { stringify } from "yaml";
import { InputError } from "../../plumbing/errors.ts";
import { splitPem } from "../../server/tls/certificates.ts";
import { readCertificate } from "../../server/tls/files.ts";
import { webhookConfigurations } from "../../server/webhooks.ts";

export interface WebhookConfigFlags {
  readonly url: string;
  readonly caFile: string;
  readonly excludeNamespace?: readonly string[];
}

function baseOf(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "https:" || url.username || url.search || url.hash) {
    throw new InputError(`--url ${JSON.stringify(text)} is not of the form https://HOST:PORT`);
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

export function webhookConfig({ url, caFile, excludeNamespace = [] }: WebhookConfigFlags): void {
  const base = baseOf(url);
  // Only the certificates: the file may hold a key too, and whoever can read the configuration would have it.
  const caBundle = Buffer.from(splitPem(readCertificate(caFile)).join("")).toString("base64");
  const configurations = webhookConfigurations({
    clientConfig: (route) => ({ url: base + route, caBundle }),
    excludedNamespaces: excludeNamespace.flatMap((names) => names.split(",")).filter(Boolean),
  });
  // kubectl reads YAML 1.1, in which a namespace named `no` needs quotes.
  const options = { lineWidth: 0, aliasDuplicateObjects: false, version: "1.1" } as const;
  process.stdout.write(configurations.map((configuration) => stringify(configuration, options)).join("---\n"));
}
