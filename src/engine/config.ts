import { jsonSchemaOf, parseSettings } from "../config/load.ts";
import { type Config, configSchemaFor } from "../config/schema.ts";
import { readText } from "../input/document.ts";
import { RULE_NAMES } from "../rules/index.ts";

export const configSchema = configSchemaFor(RULE_NAMES);

export function configJsonSchema(): object {
  return jsonSchemaOf(configSchema);
}

export function parseConfig(text: string, file: string): Config {
  return parseSettings(configSchema, text, file);
}

export function loadConfig(file: string | undefined): Config {
  return file === undefined ? configSchema.parse({}) : parseConfig(readText(file), file);
}
