/** What the server may write. The chart's admission policies allow each only if a granted right is for it. */
export type Write = "limit" | "marker" | "taint" | "hold" | "forecast" | "eviction" | "release";

/** Something that the server must be allowed to do, beyond reading. The chart grants it only while it is used. */
export interface Right {
  readonly for: Write;
  /** The core group if absent. */
  readonly group?: string;
  readonly resource: string;
  readonly verb: string;
  /** Only in slotkeeper's own namespace. */
  readonly namespaced?: true;
  /** What the rule must be. `enforced-everywhere` is `enforced` with no `nodeSelector`. */
  readonly when: "enforced" | "enforced-everywhere";
  /** The path of a config key that must be true as well. */
  readonly setting?: readonly string[];
  /** A config key that must not be false. */
  readonly unlessOff?: string;
}
