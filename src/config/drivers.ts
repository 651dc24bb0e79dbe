import { z } from "zod";
import { BUILT_IN_DRIVERS, type ConfiguredDriver, type Driver } from "../cluster/drivers/table.ts";
import { millicores, units } from "../objects/fields.ts";
import { NO_REQUESTS } from "../objects/requests.ts";
import { didYouMean } from "../plumbing/text.ts";

const row = z.strictObject({
  enabled: z
    .boolean()
    .optional()
    .describe("False switches the driver off. True keeps it on whatever its image or mode."),
  namespace: z.string().optional().describe("Where its companions run."),
  labels: z
    .record(z.string(), z.string())
    .optional()
    .describe('The labels by which its companions are recognised. "*" stands for any value.'),
  volumeShownBy: z
    .strictObject({ key: z.string(), as: z.enum(["name", "handle"]) })
    .optional()
    .describe("The label or annotation in which a companion shows its volume's name or handle."),
  hostNetwork: z.boolean().optional().describe("Whether its companions need no address."),
  requests: z
    .strictObject({ cpu: millicores.optional(), memory: units.optional() })
    .optional()
    .describe("What each companion requests."),
  sharing: z
    .enum(["volume", "identity", "never"])
    .optional()
    .describe("Whether pods on a node share a companion: by volume, by volume and fsGroup, or never."),
});

function merged(name: string, settings: z.output<typeof row>, base: Driver | undefined): ConfiguredDriver {
  const { enabled: _, requests, ...rest } = settings;
  const stated = Object.fromEntries(Object.entries(rest).filter(([, value]) => value !== undefined));
  const driver: Driver = {
    name,
    labels: {},
    hostNetwork: false,
    requests: NO_REQUESTS,
    sharing: "never",
    ...base,
    ...stated,
  };
  return {
    ...driver,
    requests: { cpu: requests?.cpu ?? driver.requests.cpu, memory: requests?.memory ?? driver.requests.memory },
    stated: settings,
  };
}

export const drivers: z.ZodType<readonly ConfiguredDriver[]> = z
  .record(z.string(), row.optional())
  .describe("CSI drivers that start a companion pod, by name: changes to built-in ones, and your own.")
  .transform((settings, context) => {
    const builtIn = new Map(BUILT_IN_DRIVERS.map((driver) => [driver.name, driver]));
    return [...new Set([...builtIn.keys(), ...Object.keys(settings)])].flatMap((name) => {
      const driver = merged(name, settings[name] ?? {}, builtIn.get(name));
      if (Object.keys(driver.labels).length === 0) {
        const message = `needs the labels of its companions, unless it is built in.${didYouMean(name, builtIn.keys())}`;
        context.issues.push({ code: "custom", input: settings[name], path: [name], message });
      }
      return settings[name]?.enabled === false ? [] : driver;
    });
  })
  .prefault({});
