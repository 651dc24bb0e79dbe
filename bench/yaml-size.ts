// Reads YAML as `check` does, in a heap of 512 MiB: the costliest files that the limits allow.
import { spawnSync } from "node:child_process";
import { here, type Result, type Rig } from "./rig.ts";

const HEAD = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\nx: ";
const documents = (count: number, value: string) =>
  Array(count)
    .fill(HEAD + value)
    .join("\n---\n");

const COSTLY: Record<string, () => string> = {
  "nested lists": () => documents(3, `[${`${"[".repeat(90)}${"]".repeat(90)},`.repeat(1470)}]`),
  "small maps": () => documents(13, `[${"{a: 1},".repeat(30_000)}]`),
  "quoted text": () => documents(21, `"${"a".repeat(3_000_000)}"`),
  "small objects": () =>
    Array.from({ length: 160_000 }, (_, at) => `{apiVersion: v1, kind: Pod, metadata: {name: p${at}}, spec: {}}`).join(
      "\n---\n",
    ),
};

export async function yamlSize(rig: Rig): Promise<Result[]> {
  const reader = rig.write(
    "reader.mjs",
    `import { Input } from ${JSON.stringify(here("../dist/input/input.js"))};
    const input = new Input();
    input.addPath(process.argv[2]);
    console.error(JSON.stringify(process.resourceUsage()));
    process.exitCode = input.errors.length;`,
  );
  const read = (text: string) => {
    const args = ["--max-old-space-size=512", reader, rig.write("input.yaml", text)];
    const { status, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
    return { isRead: status === 0, mib: status === 0 ? JSON.parse(stderr).maxRSS / 1024 : Number.NaN };
  };
  return Object.entries(COSTLY).map(([shape, make]) => {
    const { isRead, mib } = read(make());
    return {
      measure: `YAML of ${shape} at the limits`,
      figure: `${mib.toFixed(0)} MiB resident`,
      target: "read",
      met: isRead,
    };
  });
}
