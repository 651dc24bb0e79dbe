import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import supertest from "supertest";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { findBinaries } from "../support/cluster/binaries.ts";
import { writeCertificate } from "../support/cluster/certificate.ts";
import { run, succeeded } from "../support/cluster/processes.ts";
import { copySources, release } from "../support/release.ts";

const NPM = { npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" };
const sh = async (cwd, line) => succeeded(line, await run("sh", ["-c", line], { cwd, env: NPM })).stdout;

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-package-"));
  chmodSync(folder, 0o755);
  cpSync("examples", join(folder, "examples"), { recursive: true });
  onTestFinished(() => {
    execFileSync("chmod", ["-R", "u+w", folder]);
    rmSync(folder, { recursive: true });
  });
  return folder;
}

/** Serves the example snapshot with the command, and expects the example denial from it. */
async function expectToServe([command, ...args], folder, options = {}) {
  const { certFile, keyFile, pem } = writeCertificate(folder, "tls");
  chmodSync(keyFile, 0o644);
  const serve = [
    "serve",
    "--snapshot",
    join(folder, "examples/cluster"),
    "--port",
    "0",
    "--tls-cert",
    certFile,
    "--tls-key",
    keyFile,
  ];
  const server = spawn(command, [...args, ...serve], { stdio: ["ignore", "pipe", "inherit"], cwd: folder, ...options });
  onTestFinished(() => server.kill("SIGKILL"));
  const [line] = await Promise.race([once(createInterface({ input: server.stdout }), "line"), once(server, "exit")]);
  const review = readFileSync("examples/reviews/max-pods.json", "utf8");
  const { body } = await supertest(JSON.parse(line).url).post("/validate").ca(pem).type("json").send(review);
  expect(body.response.status.message).toContain("m7a.medium holds 8");
  server.kill();
  expect(await once(server, "exit")).toEqual([0, null]);
}

const CONSUMER = `
import { catalogOf, type InstanceType, podLimit, VPC_CNI_DEFAULTS } from "slotkeeper/capacity";
const type: InstanceType | undefined = catalogOf().get("m7a.medium");
// @ts-expect-error The types are real ones.
const wrong: string = type?.enis;
console.log(type && podLimit(type, { cni: VPC_CNI_DEFAULTS, hostNetworkPods: 2, efaOnlyEnis: 0 }));
`;

async function expectToCheck([command, ...args], folder) {
  const checked = await run(command, [...args, "examples/manifests"], { cwd: folder, env: NPM });
  expect(checked).toMatchObject({ code: 1, stdout: expect.stringContaining("m7a.medium holds 8") });
}

/** Makes a release, checks its files, and resolves to the path of its npm package. */
async function released(source) {
  const search = await findBinaries();
  const helm = "binaries" in search ? search.binaries.helm : undefined;
  mkdirSync(join(source, "dist"));
  writeFileSync(join(source, "dist/stale.js"), "");
  succeeded("npm run release", await release(source, helm));

  const folder = join(source, "release");
  const read = (name) => readFileSync(join(folder, name));
  const { version } = manifest;
  const [sbom, npm] = [`slotkeeper-${version}.cdx.json`, `slotkeeper-${version}.tgz`];
  const files = ["install.yaml", sbom, npm, `slotkeeper-chart-${version}.tgz`];
  const sums = files.map((name) => `${createHash("sha256").update(read(name)).digest("hex")}  ${name}\n`);
  expect(String(read("SHA256SUMS"))).toBe(sums.join(""));
  expect(await sh(folder, `tar -tzf ${npm}`)).not.toContain("stale.js");

  const { metadata, components } = JSON.parse(read(sbom));
  const locked = Object.entries(JSON.parse(readFileSync("package-lock.json", "utf8")).packages)
    .filter(([path, { dev }]) => path && !dev)
    .map(([path, each]) => `${path.split("node_modules/").at(-1)}@${each.version}`);
  expect(metadata.component).toMatchObject({ name: "slotkeeper", version });
  expect(new Set(components.map((each) => each["bom-ref"]))).toEqual(new Set(locked));
  return join(folder, npm);
}

async function committed(source) {
  await sh(source, "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test");
  return `git+file://${source}`;
}

test("no release is made while the changelog's version is not that of the other files", async () => {
  const source = join(scratch(), "source");
  copySources(source);
  writeFileSync(join(source, "CHANGELOG.md"), "# Changelog\n\n## 99.0.0\n");
  expect(await release(source)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`CHANGELOG.md is at "99.0.0", but package.json has version ${manifest.version}`),
  });
  expect(existsSync(join(source, "release"))).toBe(false);
});

test.each([
  ["a release", released],
  ["a git URL", committed],
])("installed from %s, serve, check and doctor run and the capacity module has types", async (_from, prepare) => {
  const folder = scratch();
  const source = join(folder, "source");
  copySources(source);
  const spec = await prepare(source);
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  await sh(folder, `npm install ${spec}`);
  rmSync(source, { recursive: true });

  const bin = join(folder, "node_modules/.bin/slotkeeper");
  await expectToServe([bin], folder);
  await expectToCheck([bin, "check"], folder);
  expect(await run(bin, ["doctor", "--snapshot", "examples/incident"], { cwd: folder })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("stuck"),
    stderr: "",
  });

  writeFileSync(join(folder, "consumer.ts"), CONSUMER);
  const tsc = JSON.stringify(resolve("node_modules/.bin/tsc"));
  expect(await sh(folder, `${tsc} --strict --module nodenext --target es2023 consumer.ts && node consumer.js`)).toBe(
    "8\n",
  );
});

test("the pre-commit hook builds its bare clone, and checks the files of the repository that uses it", async () => {
  const folder = scratch();
  const clone = join(folder, "clone");
  copySources(clone);
  const [{ language, entry }] = parse(readFileSync(".pre-commit-hooks.yaml", "utf8"));
  expect(language).toBe("script");
  const [script, ...args] = entry.split(" ");
  await expectToCheck([join(clone, script), ...args], folder);
});

/** Follows the Dockerfile with a folder for each stage, and this machine's Node in place of the base image's. */
async function buildImage(folder) {
  const allowed = readFileSync(".dockerignore", "utf8").match(/(?<=^!).+/gm);
  const stages = new Map();
  let image;
  for (const line of readFileSync("Dockerfile", "utf8").match(/^[A-Z]+ .+/gm)) {
    const [instruction, ...words] = line.split(" ");
    const rest = words.join(" ");
    if (instruction === "FROM") {
      expect(words[0]).toMatch(/^node:24\b/);
      image = { root: join(folder, `stage-${stages.size}`), env: {} };
      stages.set(words[2], image);
    } else if (instruction === "WORKDIR") {
      image.cwd = join(image.root, rest);
      mkdirSync(image.cwd, { recursive: true });
    } else if (instruction === "COPY") {
      const from = words[0].startsWith("--from=") && stages.get(words.shift().split("=")[1]).root;
      const target = join(image.cwd, words.pop());
      for (const word of words) {
        if (!from) expect(allowed).toContain(word);
        const source = from ? join(from, word) : word;
        cpSync(source, statSync(source).isDirectory() ? target : join(target, basename(source)), {
          recursive: true,
          verbatimSymlinks: true,
        });
      }
    } else if (instruction === "RUN") await sh(image.cwd, rest);
    else if (instruction === "ENV") Object.assign(image.env, Object.fromEntries([rest.split(/=(.*)/)]));
    else if (instruction === "USER") image.user = rest.split(":").map(Number);
    else if (instruction === "ENTRYPOINT") image.entrypoint = JSON.parse(rest);
    else expect(["EXPOSE", "CMD"]).toContain(instruction);
  }
  return image;
}

test("the Dockerfile's steps give a tree that serves read-only, as a user other than root", async () => {
  const folder = scratch();
  const { root, cwd, env, user, entrypoint } = await buildImage(folder);
  expect(existsSync(join(cwd, "node_modules/typescript"))).toBe(false);
  // A copy, since the image's user may not be able to reach the folder that Node is installed in.
  const node = join(root, "bin", entrypoint[0]);
  mkdirSync(dirname(node));
  copyFileSync(process.execPath, node);
  execFileSync("chmod", ["-R", "a+rX,a-w", root]);

  const [uid, gid] = user;
  expect(uid).toBeGreaterThan(0);
  const libraries = { LD_LIBRARY_PATH: join(dirname(process.execPath), "../lib") };
  const options = { cwd, env: { ...env, ...libraries }, ...(process.getuid() === 0 && { uid, gid }) };
  const write = () => execFileSync(node, ["-e", "fs.writeFileSync('x', '')"], { ...options, stdio: "pipe" });
  expect(write).toThrow("EACCES");
  await expectToServe([node, join(root, entrypoint[1])], folder, options);
});
