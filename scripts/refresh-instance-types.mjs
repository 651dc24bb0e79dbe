#!/usr/bin/env node
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const USAGE = `Usage: node scripts/refresh-instance-types.mjs [--table FILE] OUTPUT.json...
Each OUTPUT.json holds the output of "aws ec2 describe-instance-types --output json"; "-" is standard input.`;
const DEFAULT_TABLE = fileURLToPath(new URL("../data/instance-types.js", import.meta.url));
const ARCHITECTURES = { x86_64: "amd64", arm64: "arm64", x86_64_mac: "mac", arm64_mac: "mac" };

const kebab = (name) => name?.toLowerCase().replaceAll(" ", "-");
const only = (list) => (list?.length === 1 ? list[0] : undefined);
const flag = (value) => (value === undefined ? undefined : Number(value));

/** The cells that EC2's description gives. Undefined keeps the table's cell, and "" clears it. */
function cellsOf(info) {
  const { NetworkInfo: network, ProcessorInfo: cpu, InstanceStorageInfo: disks, EbsInfo: ebs } = info;
  const card = network?.NetworkCards?.find((card) => card.NetworkCardIndex === (network.DefaultNetworkCardIndex ?? 0));
  const gpu = only(info.GpuInfo?.Gpus);
  const neuron = only(info.NeuronInfo?.NeuronDevices);
  const accelerator = neuron ? { ...neuron, Manufacturer: "aws" } : only(info.InferenceAcceleratorInfo?.Accelerators);
  return {
    name: info.InstanceType,
    enis: card?.MaximumNetworkInterfaces ?? network?.MaximumNetworkInterfaces,
    ipv4PerEni: network?.Ipv4AddressesPerInterface,
    hypervisor: info.BareMetal ? "metal" : info.Hypervisor,
    arch: cpu?.SupportedArchitectures?.map((arch) => ARCHITECTURES[arch]).find(Boolean),
    vcpus: info.VCpuInfo?.DefaultVCpus,
    memoryMiB: info.MemoryInfo?.SizeInMiB,
    cpuManufacturer: kebab(cpu?.Manufacturer),
    cpuMhz: cpu?.SustainedClockSpeedInGhz && Math.round(cpu.SustainedClockSpeedInGhz * 1000),
    localNvmeGB: disks?.NvmeSupport === "unsupported" ? "" : disks?.TotalSizeInGB,
    ebsMbps: ebs && (ebs.EbsOptimizedSupport === "default" ? ebs.EbsOptimizedInfo?.MaximumBandwidthInMbps : ""),
    spot: flag(info.SupportedUsageClasses?.includes("spot")),
    encryptionInTransit: flag(network?.EncryptionInTransitSupported),
    nitroEnclaves: flag(info.NitroEnclavesSupport && info.NitroEnclavesSupport === "supported"),
    gpuName: kebab(gpu?.Name),
    gpuManufacturer: kebab(gpu?.Manufacturer),
    gpuCount: gpu?.Count,
    gpuMemoryMiB: gpu?.MemoryInfo?.SizeInMiB,
    acceleratorName: kebab(accelerator?.Name),
    acceleratorManufacturer: kebab(accelerator?.Manufacturer),
    acceleratorCount: accelerator?.Count,
    networkCards: network?.NetworkCards && (network.NetworkCards.length > 1 ? network.NetworkCards.length : ""),
  };
}

function readDescriptions(path) {
  const text = readFileSync(path === "-" ? 0 : path, "utf8");
  try {
    const { InstanceTypes } = JSON.parse(text.trimStart());
    if (Array.isArray(InstanceTypes)) return InstanceTypes;
  } catch (error) {
    throw new Error(`${path} is not a JSON object: ${error.message}`);
  }
  throw new Error(`${path} has no "InstanceTypes" list`);
}

function refresh(tablePath, descriptions) {
  const [before, table, after] = readFileSync(tablePath, "utf8").split("`");
  if (after === undefined) throw new Error(`${tablePath} is not an instance table`);
  const [header, ...lines] = table.split(/\r?\n/);
  const columns = header.split(",");
  const rows = new Map(lines.map((line) => [line.split(",")[0], line]));
  const known = rows.size;
  for (const info of descriptions) {
    const cells = cellsOf(info ?? {});
    const old = rows.get(cells.name)?.split(",") ?? [];
    const row = columns.map((column, at) => String(cells[column] ?? old[at] ?? ""));
    // The cells end up in source code.
    const odd = row.find((cell) => !/^[\w.-]*$/.test(cell));
    if (odd !== undefined) throw new Error(`${JSON.stringify(cells.name)} has the odd value ${JSON.stringify(odd)}`);
    if (!row[0] || !(row[1] > 0 && row[2] > 0)) {
      throw new Error(`${JSON.stringify(cells.name ?? "")} lacks InstanceType or NetworkInfo's ENI and address counts`);
    }
    rows.set(cells.name, row.join(",").replace(/,+$/, ""));
  }
  const sorted = [...rows.keys()].sort().map((name) => rows.get(name));
  writeFileSync(tablePath, [before, [header, ...sorted].join("\n"), after].join("`"));
  return `${rows.size} instance types, ${rows.size - known} of them new`;
}

try {
  const options = { table: { type: "string", default: DEFAULT_TABLE } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (positionals.length === 0) throw new Error(USAGE);
  console.log(refresh(values.table, positionals.flatMap(readDescriptions)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
