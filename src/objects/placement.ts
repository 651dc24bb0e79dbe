export type Labels = Readonly<Record<string, string>>;

export interface Expression {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export interface NodeTerm {
  readonly matchExpressions?: readonly Expression[];
  readonly matchFields?: readonly Expression[];
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
  readonly timeAdded?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

/** Where a pod may run. `terms` is its required node affinity: any one must hold, and none means anywhere. */
export interface Placement {
  readonly nodeSelector: Labels;
  readonly terms: readonly NodeTerm[];
  readonly tolerations: readonly Toleration[];
}

export const ANYWHERE: Placement = { nodeSelector: {}, terms: [], tolerations: [] };
