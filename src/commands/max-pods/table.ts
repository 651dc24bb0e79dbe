import { printable } from "../../plumbing/text.ts";
import type { Palette } from "../terminal.ts";
import type { Limits, Row } from "./rows.ts";

/** A pool may launch over a thousand types, and only the tightest decide anything. */
const SHOWN = 20;

function isOver({ maxPods, limit }: Row): boolean {
  return maxPods !== null && limit !== null && maxPods > limit;
}

const BOUNDS: Readonly<Record<Row["limitedBy"], string>> = {
  addresses: "addresses",
  branchEnis: "branch ENIs",
  cpu: "CPU",
  memory: "memory, after what is reserved",
  reservation: "memory: a higher maxPods reserves over a quarter of it",
  advice: "AWS's advice of 110 or 250 pods",
  companions: "room for companions",
};

const PLAN = ["FITS", "RECOMMEND", "RESERVED", "SUBNET", "BRANCH", "WINDOWS"];

function planCells(row: Row): (string | number)[] {
  const { fits, recommendedMaxPods, reservedMemoryMiB, subnetAddresses, branchEnis, windowsAddresses } = row;
  return [
    fits,
    recommendedMaxPods ?? "-",
    `${reservedMemoryMiB}Mi`,
    subnetAddresses ?? "unknown",
    branchEnis,
    windowsAddresses,
  ];
}

export function renderTable(limits: Limits, all: boolean, paint: Palette): string {
  const { nodePool, types, highestSafeMaxPods, recommendedMaxPods, expression, notes } = limits;
  const shown = all || nodePool === null ? types : types.slice(0, SHOWN);
  const width = Math.max(4, ...shown.map(({ instanceType }) => instanceType.length));
  const line = (type: string, figures: readonly (string | number)[], rest: string): string =>
    `${type.padEnd(width)}${figures.map((figure) => String(figure).padStart(11)).join("")}  ${rest}`;
  const rows = shown.map((row) => {
    const text = line(
      row.instanceType,
      [row.addresses ?? "unlimited", row.limit ?? "none", row.maxPods ?? "unknown"],
      row.arithmetic,
    );
    return isOver(row) ? paint.red(`${text}  (over)`) : text;
  });
  const over = types.filter(isOver).length;
  const ceiling = highestSafeMaxPods === null ? "none" : `${highestSafeMaxPods} (${types[0]?.instanceType})`;
  return [
    ...(nodePool === null ? [] : [paint.bold(`NodePool ${printable(JSON.stringify(nodePool))}`)]),
    paint.dim(line("TYPE", ["ADDRESSES", "LIMIT", nodePool === null ? "DEFAULT" : "MAXPODS"], "ARITHMETIC")),
    ...rows,
    ...(shown.length < types.length
      ? [paint.dim(`... and ${types.length - shown.length} roomier types; --all shows them`)]
      : []),
    "",
    `Address ceiling: ${ceiling}`,
    ...(over > 0 ? [paint.red(`Over their limit: ${over} of ${types.length} types`)] : []),
    "",
    paint.dim(line("TYPE", PLAN, "RUNS OUT FIRST")),
    ...shown.map((row) => line(row.instanceType, planCells(row), BOUNDS[row.limitedBy])),
    "",
    ...(recommendedMaxPods === null ? [] : [paint.bold(`Recommended maxPods: ${recommendedMaxPods}`)]),
    ...(expression ? ["Or one for each type, with Karpenter's NodeClassCEL gate:", `  maxPods: '${expression}'`] : []),
    ...notes.map((note) => paint.dim(printable(note))),
    "",
  ].join("\n");
}
