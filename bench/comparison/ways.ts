export const WAYS = {
  nothing: { title: "Nothing" },
  headroom: { title: "The driver's headroom option", headroom: true },
  markers: { title: "slotkeeper, by markers", config: { volumeLimits: false, launchAhead: false } },
  limits: { title: "slotkeeper, by volume limits", config: { launchAhead: false } },
  "launch-ahead": { title: "slotkeeper, launching ahead (default)", config: {}, halves: true },
} satisfies Record<string, Way>;

export interface Way {
  readonly title: string;
  readonly headroom?: boolean;
  /** slotkeeper's, if it runs. */
  readonly config?: object;
  /** Whether half of the pods are deleted after the watch. */
  readonly halves?: boolean;
}

export interface Run {
  readonly way: keyof typeof WAYS;
  /** When each pod first ran or was stranded. */
  readonly started: number;
  readonly evicted: number;
  readonly waves: number;
  /** The nodes of the first wave. */
  readonly firstWave?: number;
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
  /** What slotkeeper wrote or did at any time, if it ran. */
  readonly traces?: readonly string[];
  readonly heldWhenFull?: number;
  readonly finallyHeld?: number;
  /** With half of the pods deleted, once no node has come or gone for two minutes. */
  readonly halved?: { readonly nodes: number; readonly started: number; readonly launches: number };
}
