import { pathOf } from "./api.ts";

/** The name of the Service, the Deployment, the Lease and both webhook configurations. A cluster has one install. */
export const NAME = "slotkeeper";
export const WATCHDOG_NAME = "slotkeeper-watchdog";
/** Of the roles and bindings by which the server and the watchdog remove marks. Helm leaves them for `cleanup`. */
export const REMOVAL_NAME = "slotkeeper-removal";
export const SECRET_NAME = "slotkeeper-tls";

/** On the objects that the server creates, so that it never overwrites or removes someone else's. */
export const MANAGED_BY = { key: "app.kubernetes.io/managed-by", value: NAME };

const ADMISSION = { group: "admissionregistration.k8s.io", version: "v1" };

export const WEBHOOK_PATHS = {
  MutatingWebhookConfiguration: pathOf({ ...ADMISSION, plural: "mutatingwebhookconfigurations" }, "", NAME),
  ValidatingWebhookConfiguration: pathOf({ ...ADMISSION, plural: "validatingwebhookconfigurations" }, "", NAME),
};

export const LEASES = { group: "coordination.k8s.io", version: "v1", plural: "leases" };
export const EVENTS = { group: "", version: "v1", plural: "events" };
export const SECRETS = { group: "", version: "v1", plural: "secrets" };
export const DEPLOYMENTS = { group: "apps", version: "v1", plural: "deployments" };
