import { expect } from "vitest";
import { keysExamined } from "../../src/commands/doctor/command.ts";
import { renderJson } from "../../src/commands/doctor/json.ts";
import { Saver } from "../../src/commands/doctor/save.ts";
import { renderText } from "../../src/commands/doctor/text.ts";
import { paletteFor } from "../../src/commands/terminal.ts";
import { Evidence } from "../../src/diagnose/evidence.ts";
import { examine, messagesShown } from "../../src/diagnose/examine.ts";
import { manifestsIn } from "../../src/input/manifest.ts";
import * as w from "./world.ts";

export const palette = paletteFor({});
export const text = (report, all = false) => renderText(report, { palette, columns: 100, all });
export const causes = (pods) => pods.map(({ pod, finding }) => `${pod.name} ${finding.code}`);
export const old = { creationTimestamp: w.ago(600) };

export function evidenceIn(manifests) {
  const evidence = new Evidence();
  const value = manifests.flat(Number.POSITIVE_INFINITY);
  for (const manifest of manifestsIn({ value, outline: { line: 1 } }, "test")) evidence.add(manifest);
  return evidence;
}

function examinationOf(manifests, config) {
  const { cluster, engine } = w.world(manifests, config);
  return { cluster, config: engine.config, now: w.NOW, evidence: evidenceIn(manifests) };
}

/** The objects that `--save` writes. */
export function savedOf(manifests, config = {}, examination = examinationOf(manifests, config)) {
  const saver = new Saver(examination.config, keysExamined(examination.config));
  const value = JSON.parse(JSON.stringify(manifests.flat(Number.POSITIVE_INFINITY)));
  for (const manifest of manifestsIn({ value, outline: { line: 1 } }, "test")) saver.add(manifest);
  return Array.from(saver.lines(messagesShown(examination)), (line) => JSON.parse(line));
}

/** Every small cluster that a test examines is also saved, and must then give the same report. */
export function reportOn(manifests, config = {}, options = {}) {
  const report = examine({ ...examinationOf(manifests, config), ...options });
  if (report.nodes.length + report.pods > 500) return report;
  const again = examine({ ...examinationOf(savedOf(manifests, config), config), ...options });
  expect(JSON.parse(renderJson(again))).toEqual(JSON.parse(renderJson(report)));
  return report;
}

export const event = (name, reason, message, { by = "kubelet", kind = "Pod", uid, secondsAgo = 5 } = {}) => ({
  apiVersion: "v1",
  kind: "Event",
  metadata: { name: `${name}.${reason}.${secondsAgo}`, namespace: "default" },
  involvedObject: { kind, name, namespace: "default", uid },
  ...{ reason, message, source: { component: by }, lastTimestamp: w.ago(secondsAgo) },
});

/** A pod that the scheduler has turned away for ten minutes. */
export function unschedulable(name, message, { metadata = {}, ...rest } = {}) {
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message }];
  return w.pod(name, { metadata: { ...old, ...metadata }, status: { conditions }, ...rest });
}

/** A pod that has been in ContainerCreating for ten minutes. */
export function creating(name, on, { metadata = {}, ...rest } = {}) {
  const status = { containerStatuses: [{ name: "app", state: { waiting: { reason: "ContainerCreating" } } }] };
  return w.pod(name, { on, phase: "Pending", metadata: { ...old, ...metadata }, status, ...rest });
}

export const connected = (on, count) =>
  Array.from({ length: count }, (_, each) => w.pod(`${on}-${each}`, { on, status: { podIP: `10.0.0.${each + 1}` } }));
