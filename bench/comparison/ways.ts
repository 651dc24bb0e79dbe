export const WAYS = {
  nothing: { title: "Nothing" },
  headroom: { title: "The driver's headroom option", headroom: true },
  slotkeeper: { title: "slotkeeper", config: {} },
  "launch-ahead": { title: "slotkeeper with launchAhead", config: { launchAhead: true } },
} satisfies Record<string, Way>;

export interface Way {
  readonly title: string;
  readonly headroom?: boolean;
  /** slotkeeper's, if it runs. */
  readonly config?: object;
}

export interface Run {
  readonly way: keyof typeof WAYS;
  /** When each pod first ran or was stranded. */
  readonly started: number;
  readonly evicted: number;
  readonly waves: number;
  /** Null if some pod did not run by then. */
  readonly seconds: number | null;
  readonly failedOpen: number;
  /** Over the burst and the watch that follows it. */
  readonly peakNodes: number;
  /** At the end of the watch. */
  readonly finalNodes: number;
  readonly finallyStarted: number;
  /** During the watch: pods evicted, and nodes launched or removed. */
  readonly laterEvicted: number;
  readonly laterNodeChanges: number;
}
