import { expect, test } from "vitest";
import { TaintAllowance } from "../../src/steering/taint.ts";

test("a node's place goes to the next only once its taint is really gone", () => {
  const allowance = new TaintAllowance(1);
  expect([allowance.grants("a"), allowance.grants("b")]).toEqual([true, false]);
  expect([allowance.giveUp("a", true), allowance.grants("b")]).toEqual([[], false]);
  expect([allowance.giveUp("a", false), allowance.grants("b")]).toEqual([["b"], true]);
});
