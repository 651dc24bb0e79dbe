import { expect, test } from "vitest";
import { CAUSES } from "../../src/diagnose/causes/index.ts";
import { controlled } from "../support/controllers.ts";
import { causes, connected, creating, event, evidenceIn, reportOn, unschedulable } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const objects = [
  [w.node("a"), creating("web", "a", { metadata: w.ownedBy("ReplicaSet", "web") })],
  [w.node("full", { pods: 1 }), connected("full", 1)],
  unschedulable("agent", "Too many pods", { metadata: w.ownedBy("DaemonSet", "agent"), affinity: w.aimedAt("full") }),
];
const said = event("web", "FailedCreatePodSandBox", "add cmd: failed to assign an IP address to container");
const evidence = evidenceIn([objects, said]);
const everyCause = CAUSES.map((cause) => ({ ...cause, reason: cause.code }));

async function eventsWith(options, config = {}) {
  const server = controlled(objects, config, undefined, options);
  await server.pass(61);
  const ofPods = server.events.filter(({ involvedObject }) => involvedObject.kind === "Pod");
  return [...new Set(ofPods.map(({ involvedObject, reason }) => `${involvedObject.name} ${reason}`))].sort();
}

test("given a reason and the same evidence, the server makes an Event of each cause that doctor finds", async () => {
  const found = ["agent daemon-without-room", "web subnet-exhausted"];
  expect(causes(reportOn([objects, said]).stuckPods)).toEqual(found);
  expect(await eventsWith({ causes: everyCause, evidence })).toEqual(found);
});

test("without evidence, the server finds the causes that need none", async () => {
  expect(await eventsWith({ causes: everyCause })).toEqual(["agent daemon-without-room"]);
});

test("the server does not ask a cause that has no reason", async () => {
  expect(await eventsWith({ evidence })).toEqual(["web SubnetExhausted"]);
});
