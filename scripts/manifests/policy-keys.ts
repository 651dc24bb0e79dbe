import { SECRET_NAME } from "../../src/kube/installation.ts";
import { LIMIT_PREFIX } from "../../src/model/csi-node.ts";
import { DO_NOT_DISRUPT } from "../../src/model/labels.ts";
import { BETA_CLASS } from "../../src/model/storage.ts";
import { OWN_TAINTS } from "../../src/model/taints.ts";
import { MARKER } from "../../src/model/terms.ts";
import { RELEASED_AT } from "../../src/repairs/lost-claims.ts";
import { RELEASE_AFTER } from "../../src/rules/lost-disks/lost-disk.ts";
import { FORECAST, NO_SCHEDULER } from "../../src/steering/forecast.ts";
import { HOLD } from "../../src/steering/hold.ts";
import { LIMITS_COPY } from "../../src/steering/limit.ts";

/** The names by which the chart's admission policies know the server's own writes. */
export const POLICY_KEYS = {
  markerPrefixes: Object.values(MARKER),
  taints: OWN_TAINTS,
  limitPrefix: LIMIT_PREFIX,
  limitsCopy: LIMITS_COPY,
  hold: HOLD,
  doNotDisrupt: DO_NOT_DISRUPT,
  forecast: FORECAST,
  noScheduler: NO_SCHEDULER,
  releasedAt: RELEASED_AT,
  releaseAfter: RELEASE_AFTER,
  betaClass: BETA_CLASS,
  secret: SECRET_NAME,
};
