import { type ASTNode, Environment } from "@marcbachmann/cel-js";
import { BoundedCache } from "../plumbing/cache.ts";
import { messageOf } from "../plumbing/errors.ts";
import type { InstanceType } from "./catalog.ts";

export const MAX_EXPRESSION_LENGTH = 1024;
/** An expression runs once for each of some 1,400 types, on the thread that answers bindings. */
export const MAX_EXPRESSION_COST = 250;
const MAX_DEPTH = 32;
const MAX_REGEX_BRANCHES = 4;
const INT32_MAX = 2 ** 31 - 1;

/** The maxPods for a type, or why there is none. */
export type Formula = (type: InstanceType, defaultMaxPods: number) => number | string;
/** With `isPastUs`, the expression may well be sound, and only cannot be run here. */
export type Compiled = { readonly formula: Formula } | { readonly problem: string; readonly isPastUs?: boolean };

/** Who evaluates an expression. nodeadm has three of Karpenter's variables, and neither of its functions. */
export type Evaluator = "karpenter" | "nodeadm";

function createEnvironment(evaluator: Evaluator): Environment {
  const environment = new Environment({ homogeneousAggregateLiterals: false, limits: { maxDepth: MAX_DEPTH } });
  for (const name of ["default_enis", "ips_per_eni", "max_pods"]) environment.registerVariable(name, "int");
  if (evaluator === "nodeadm") return environment;
  for (const operands of ["double, double", "int, double", "double, int"]) {
    for (const name of ["min", "max"] as const) {
      environment.registerFunction(`${name}(${operands}): double`, (a: bigint | number, b: bigint | number) =>
        Math[name](Number(a), Number(b)),
      );
    }
  }
  return environment
    .registerVariable("vcpus", "int")
    .registerVariable("memory_mib", "int")
    .registerVariable("instance_type", "string")
    .registerFunction("min(int, int): int", (a: bigint, b: bigint) => (a < b ? a : b))
    .registerFunction("max(int, int): int", (a: bigint, b: bigint) => (a > b ? a : b));
}

const LOOPS = new Set(["all", "exists", "exists_one", "filter", "map"]);
const METHODS = new Set(["startsWith", "endsWith", "contains", "size"]);

/** JavaScript's regular expressions backtrack, where Go's do not, so only tame ones may run, on a short string. */
function isTameMatch(receiver: ASTNode, pattern: ASTNode | undefined): boolean {
  if (receiver.op !== "id" || receiver.args !== "instance_type") return false;
  if (pattern?.op !== "value" || typeof pattern.args !== "string") return false;
  return !/\)[*+{]/.test(pattern.args) && (pattern.args.match(/[*+?{(]/g) ?? []).length <= MAX_REGEX_BRANCHES;
}

/** The operations in one evaluation; Infinity where the text does not bound them. */
function costOf(part: unknown): number {
  if (Array.isArray(part)) return part.reduce((sum: number, child: unknown) => sum + costOf(child), 0);
  if (typeof part !== "object" || part === null || !("op" in part)) return 0;
  const node = part as ASTNode;
  if (node.op === "call" && node.args[0] === "matches") return Infinity;
  if (node.op !== "rcall") return 1 + costOf(node.args);
  const [method, receiver, operands] = node.args;
  if (LOOPS.has(method) && receiver.op === "list") {
    // A loop variable of this name would pass for the type's short name in a match.
    if (operands[0]?.args === "instance_type") return Infinity;
    return costOf(receiver) + Math.max(receiver.args.length, 1) * costOf(operands);
  }
  if (method === "matches") return isTameMatch(receiver, operands[0]) ? 25 : Infinity;
  return METHODS.has(method) ? 1 + costOf(node.args) : Infinity;
}

function reasonOf(error: unknown): string {
  return messageOf(error).split("\n", 1)[0]?.slice(0, 60) ?? "";
}

function evaluate(run: (variables: object) => unknown, type: InstanceType, defaultMaxPods: number): number | string {
  try {
    const result = run({
      vcpus: type.vcpus && BigInt(type.vcpus),
      memory_mib: type.memoryMiB && BigInt(type.memoryMiB),
      default_enis: BigInt(type.enis),
      ips_per_eni: BigInt(type.ipv4PerEni),
      max_pods: BigInt(defaultMaxPods),
      instance_type: type.name,
    });
    const value = Math.trunc(Number(result));
    return value >= 0 && value <= INT32_MAX ? value : `it gives ${value}`;
  } catch (error) {
    return JSON.stringify(reasonOf(error));
  }
}

const STRING_OR_BARE_POINT = /("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?<!\w)\.(?=\d)/g;

/** CEL allows `.9` for `0.9`, and this parser does not. @bufbuild/cel does, but it checks no types. */
function withLeadingZeros(source: string): string {
  return source.replace(STRING_OR_BARE_POINT, (_match, quoted: string | undefined) => quoted ?? "0.");
}

const environments: Partial<Record<Evaluator, Environment>> = {};

function compile(source: string, evaluator: Evaluator): Compiled {
  environments[evaluator] ??= createEnvironment(evaluator);
  try {
    const run = environments[evaluator].parse(withLeadingZeros(source));
    if (costOf(run.ast) > MAX_EXPRESSION_COST)
      return { problem: `it may cost over ${MAX_EXPRESSION_COST} operations`, isPastUs: true };
    const { valid, type, error } = run.check();
    if (!valid) throw error;
    // nodeadm converts what it can, such as a string of digits.
    if (type !== "int" && type !== "double")
      return { problem: `it gives a ${type}, not a number`, isPastUs: type !== "bool" };
    const results = new WeakMap<InstanceType, { given: number; result: number | string }>();
    const formula: Formula = (instance, given) => {
      const known = results.get(instance);
      if (known?.given === given) return known.result;
      const result = evaluate(run, instance, given);
      results.set(instance, { given, result });
      return result;
    };
    return { formula };
  } catch (error) {
    return { problem: JSON.stringify(reasonOf(error)), isPastUs: /maxDepth/.test(reasonOf(error)) };
  }
}

const compiled = new BoundedCache<Compiled>(64);

export function compileExpression(source: string, evaluator: Evaluator = "karpenter"): Compiled {
  if (source.length > MAX_EXPRESSION_LENGTH)
    return { problem: `it is over ${MAX_EXPRESSION_LENGTH} characters long`, isPastUs: true };
  return compiled.get(`${evaluator} ${source}`, () => compile(source, evaluator));
}
