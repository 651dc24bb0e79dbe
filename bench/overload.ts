import * as make from "./fixtures.ts";
import { percentile, type Result, type Rig } from "./rig.ts";

const AT_ONCE = 1500;

/** Sends the costliest review, all at once, over connections that are already open. */
export async function overload(rig: Rig): Promise<Result[]> {
  const snapshot = rig.write("pool.json", make.nodePool());
  const started = await rig.slotkeeper({}, "--snapshot", snapshot);
  const server = rig.connect(started, started.url, AT_ONCE);
  const flood = (body: string) =>
    Promise.all(
      Array.from({ length: AT_ONCE }, async () => {
        const began = performance.now();
        const answer = await server.post("/validate", body);
        return { ms: performance.now() - began, shed: answer.includes("allowed unchecked") };
      }),
    );
  const costly = JSON.stringify(make.review("EC2NodeClass", make.nodeClass(110)));
  await flood(JSON.stringify(make.podReview(0)));
  const began = performance.now();
  for (let each = 0; each < 200; each++) await started.post("/validate", costly);
  const unshedMs = ((performance.now() - began) / 200) * AT_ONCE;

  const answers = await flood(costly);
  const slowest = percentile(
    answers.map(({ ms }) => ms),
    1,
  );
  const shed = answers.filter((answer) => answer.shed).length;
  return [
    {
      measure: `Slowest answer to ${AT_ONCE} denials sent at once, to the API server's 2 s`,
      figure: `${(slowest / 2000).toFixed(2)}x`,
      target: "1x",
      met: slowest < 2000,
      detail: `${shed} admitted unjudged; judging all in turn would take ${(unshedMs / 1000).toFixed(1)} s`,
    },
  ];
}
