import { expect, test } from "vitest";
import { podSchema } from "../../src/objects/pod.ts";
import { pod } from "../support/world.ts";

const cpu = (cores) => ({ requests: { cpu: cores } });
const granted = (name, applied, allocated = applied) => ({
  name,
  resources: cpu(applied),
  allocatedResources: { cpu: allocated },
});
const pending = (reason) => ({ conditions: [{ type: "PodResizePending", status: "True", reason }] });
const charged = (spec) => podSchema.parse(pod("p", { on: "n", ...spec })).requests.cpu / 1000;

test.for([
  ["is shrinking", 3, 1, granted("app", 3), {}],
  ["is growing", 3, 3, granted("app", 1), {}],
  ["was allocated more than it has or asks", 4, 1, granted("app", 2, 4), {}],
  ["waits for a deferred resize", 3, 3, granted("app", 1), pending("Deferred")],
  ["asks for the infeasible", 1, 64, granted("app", 1), pending("Infeasible")],
  ["asks for the infeasible before Kubernetes 1.33", 1, 64, granted("app", 1), { resize: "Infeasible" }],
  ["reports no resources", 64, 64, { name: "app", allocatedResources: { cpu: 1 } }, pending("Infeasible")],
  ["has no status of its own", 1, 1, granted("other", 3), {}],
])("a container that %s is charged %i CPU", ([, expected, asked, own, status]) => {
  expect(charged({ requests: { cpu: asked }, status: { containerStatuses: [own], ...status } })).toBe(expected);
});

test("each container and sidecar is charged its own larger figure, and an init container its spec", () => {
  const containers = [
    { name: "a", resources: cpu(1) },
    { name: "b", resources: cpu(3) },
  ];
  const initContainers = [
    { name: "setup", resources: cpu(1) },
    { name: "proxy", resources: cpu(1), restartPolicy: "Always" },
  ];
  const status = {
    containerStatuses: [granted("b", 1), granted("a", 3)],
    initContainerStatuses: [granted("setup", 50), granted("proxy", 2)],
  };
  expect(charged({ containers, initContainers, status })).toBe(8);
});

test("a resize of the whole pod counts like a container's", () => {
  const status = { resources: cpu(2), allocatedResources: { cpu: 2 } };
  expect(charged({ resources: cpu(1), status })).toBe(2);
  expect(charged({ resources: cpu(64), status: { ...status, ...pending("Infeasible") } })).toBe(2);
});
