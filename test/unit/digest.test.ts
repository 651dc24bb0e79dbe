import { expect, test } from "vitest";
import { digest } from "../../src/plumbing/digest.ts";

test.each([
  ["", "cbf29ce484222325"],
  ["a", "af63dc4c8601ec8c"],
  ["foobar", "85944171f73967e8"],
])("the digest of %j, which pods keep in their terms, is FNV-1a's", (text, expected) => {
  expect(digest(text)).toBe(expected);
});
