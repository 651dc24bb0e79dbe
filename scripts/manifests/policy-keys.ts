import { SECRET_NAME } from "../../src/kube/installation.ts";
import { DO_NOT_DISRUPT } from "../../src/objects/labels.ts";
import {
  FORECAST,
  HOLD,
  LIMIT_PREFIX,
  LIMITS_COPY,
  MARKER,
  OWN_TAINTS,
  SHORTAGE,
} from "../../src/objects/mark-keys.ts";
import { BETA_CLASS } from "../../src/objects/storage.ts";
import { RELEASED_AT } from "../../src/repairs/lost-claims.ts";
import { RELEASE_AFTER } from "../../src/rules/lost-disks/rule.ts";
import { NO_SCHEDULER } from "../../src/steering/forecast.ts";

/** The names by which the chart's admission policies know the server's own writes. */
export const POLICY_KEYS = {
  markerPrefixes: Object.values(MARKER),
  taints: OWN_TAINTS,
  limitPrefix: LIMIT_PREFIX,
  limitsCopy: LIMITS_COPY,
  shortage: SHORTAGE,
  hold: HOLD,
  doNotDisrupt: DO_NOT_DISRUPT,
  forecast: FORECAST,
  noScheduler: NO_SCHEDULER,
  releasedAt: RELEASED_AT,
  releaseAfter: RELEASE_AFTER,
  betaClass: BETA_CLASS,
  secret: SECRET_NAME,
};
