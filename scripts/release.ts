// Writes a release's files into release/. Needs helm, on PATH or in $HELM. $IMAGE_REPOSITORY is the image of install.yaml.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { parse } from "yaml";
import { NAME } from "../src/kube/installation.ts";
import { messageOf } from "../src/plumbing/errors.ts";
import { installFile } from "./manifests/generate.ts";

const FOLDER = "release";
const helm = process.env.HELM || "helm";
const repository = process.env.IMAGE_REPOSITORY;

const read = (path: string): string => readFileSync(path, "utf8");
const run = (command: string, ...args: string[]): string =>
  execFileSync(command, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

/** The changelog's newest version, if every other file agrees. */
function agreedVersion(): string {
  const heading = read("CHANGELOG.md").match(/^## (\S+)/m)?.[1] ?? "";
  const chart = parse(read("manifests/chart/Chart.yaml"));
  const others = Object.entries({
    "package.json has version": JSON.parse(read("package.json")).version,
    "package-lock.json has version": JSON.parse(read("package-lock.json")).version,
    "Chart.yaml has version": chart.version,
    "Chart.yaml has appVersion": chart.appVersion,
  }).filter(([, version]) => version !== heading);
  if (others.length === 0) return heading;
  throw new Error(`CHANGELOG.md is at "${heading}", but ${others.map((each) => each.join(" ")).join(", and ")}.`);
}

interface Bom {
  metadata: { component: { name: string } };
  components: { "bom-ref": string; properties: { name: string }[] }[];
  dependencies: { ref: string; dependsOn: string[] }[];
}

/** npm's own `--omit=dev` would also drop the packages that both the product and its tools use. */
function sbom(): string {
  const bom: Bom = JSON.parse(run("npm", "sbom", "--sbom-format=cyclonedx", "--include=dev", "--package-lock-only"));
  const tools = bom.components.filter(({ properties }) =>
    properties.some(({ name }) => name === "cdx:npm:package:development"),
  );
  const ships = (ref: string): boolean => !tools.some((tool) => tool["bom-ref"] === ref);
  bom.components = bom.components.filter((each) => ships(each["bom-ref"]));
  bom.dependencies = bom.dependencies
    .filter(({ ref }) => ships(ref))
    .map(({ ref, dependsOn }) => ({ ref, dependsOn: dependsOn.filter(ships) }));
  // npm gives it the name of the checkout's folder.
  bom.metadata.component.name = NAME;
  return `${JSON.stringify(bom, null, 2)}\n`;
}

function checksumLine(name: string): string {
  const content = readFileSync(`${FOLDER}/${name}`);
  return `${createHash("sha256").update(content).digest("hex")}  ${name}\n`;
}

function release(): void {
  const version = agreedVersion();
  const install = installFile(helm, repository || NAME);
  // The compiler leaves the output of a source file that has gone, and npm would pack it.
  for (const folder of [FOLDER, "dist"]) rmSync(folder, { recursive: true, force: true });
  mkdirSync(FOLDER);
  writeFileSync(`${FOLDER}/install.yaml`, install);
  // Helm and npm choose the same name for their files.
  run(helm, "package", "manifests/chart", "--destination", FOLDER);
  renameSync(`${FOLDER}/${NAME}-${version}.tgz`, `${FOLDER}/${NAME}-chart-${version}.tgz`);
  run("npm", "pack", "--ignore-scripts=false", "--loglevel=warn", "--pack-destination", FOLDER);
  writeFileSync(`${FOLDER}/${NAME}-${version}.cdx.json`, sbom());

  const sums = readdirSync(FOLDER).sort().map(checksumLine).join("");
  writeFileSync(`${FOLDER}/SHA256SUMS`, sums);
  process.stdout.write(sums);
  if (!repository) console.error(`IMAGE_REPOSITORY is not set, so install.yaml names the placeholder image "${NAME}".`);
}

try {
  release();
} catch (error) {
  const lacksHelm = (error as NodeJS.ErrnoException).syscall === `spawnSync ${helm}`;
  console.error(messageOf(error), lacksHelm ? "\nPut helm on PATH, or its path in HELM." : "");
  process.exitCode = 1;
}
