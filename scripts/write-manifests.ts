// Writes the generated files under manifests/. A test fails when they are out of date. Needs helm, on PATH or in $HELM.
import { writeFileSync } from "node:fs";
import { chartFiles, type Files, MANIFESTS, plainFiles } from "./manifests/generate.ts";

function write(files: Files): void {
  for (const [path, content] of Object.entries(files)) writeFileSync(MANIFESTS + path, content);
}

write(chartFiles());
const helm = process.env.HELM || "helm";
try {
  write(plainFiles(helm));
} catch (error) {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  console.error(`Cannot run ${JSON.stringify(helm)}. Put helm on PATH, or its path in HELM.`);
  process.exitCode = 1;
}
