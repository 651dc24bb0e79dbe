import type { TestProject } from "vitest/node";
import { buildProduct } from "./build.ts";

declare module "vitest" {
  interface ProvidedContext {
    cli: string;
  }
}

export default function setup(project: TestProject): () => void {
  const build = buildProduct();
  project.provide("cli", build.cli);
  return build.remove;
}
