import { createRequire } from "node:module";
import { Command, InvalidArgumentError, Option } from "commander";
import { print } from "./terminal.ts";

function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Not a whole number from ${least} to ${most}.`);
  };
}

function addCniOptions(command: Command): Command {
  return command
    .optionsGroup("CNI (in place of the config file's, or of aws-node's settings):")
    .addOption(new Option("--cni <mode>", "the CNI").choices(["vpc-cni", "cilium-eni", "overlay"]))
    .option("--prefix-delegation", "prefixes are assigned to ENIs")
    .option("--custom-networking", "vpc-cni: the first ENI carries no pods")
    .option("--exclude-primary-eni", "vpc-cni: the nodes' subnets are tagged kubernetes.io/role/cni=0")
    .option("--pod-eni", "vpc-cni: security groups for pods, whose trunk takes an ENI")
    .option("--ipv6", "vpc-cni: an IPv6 cluster")
    .option("--multi-nic", "vpc-cni: every network card gives addresses")
    .option("--max-eni <count>", "vpc-cni: MAX_ENI", wholeNumber(1, 1000))
    .option("--first-interface-index <index>", "cilium-eni: ENIs below it carry no pods", wholeNumber(0, 1000))
    .option("--mask-size <bits>", "overlay: the prefix length of a node's pod CIDR", wholeNumber(8, 30))
    .option("--host-network-pods <count>", "pods on each node that need no address (default: 2)", wholeNumber(0, 1000))
    .option("--reserved-enis <count>", "Karpenter's RESERVED_ENIS (default: 0)", wholeNumber(0, 1000))
    .optionsGroup("Options:");
}

const KUBECONFIG_HELP = "the cluster (default: the pod's own, else $KUBECONFIG or ~/.kube/config)";
const NAMESPACE_HELP = "where the Secret and the Lease live (default: the service account's, else the kubeconfig's)";

function port(value: string): number {
  if (!/^\d{1,5}$/.test(value) || Number(value) > 65535) throw new InvalidArgumentError("Not a port from 0 to 65535.");
  return Number(value);
}

function examples(...lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

/** The commands and their flags. Each command's code loads only when it runs, so that every one starts quickly. */
export function program(): Command {
  const { version, description } = createRequire(import.meta.url)("../../package.json") as Record<string, string>;
  const root = new Command("slotkeeper")
    .description(String(description))
    .version(String(version))
    .configureOutput({ writeErr: (text) => print(process.stderr, text) })
    .showHelpAfterError("Add --help for usage.")
    .exitOverride();

  root
    .command("serve")
    .description("run the admission webhook")
    .option("--kubeconfig <file>", "the cluster to serve (default: the pod's own, else $KUBECONFIG or ~/.kube/config)")
    .addOption(new Option("--snapshot <paths...>", "manifests to use in place of a cluster").conflicts("kubeconfig"))
    .option("--config <file>", "the YAML config file")
    .option("--host <host>", "the address to listen on (default: all in a pod, else 127.0.0.1)")
    .option("--port <port>", "the HTTPS port", port, 9443)
    .option("--tls-cert <file>", "the certificate (default: a shared Secret in an install, else ./certs)")
    .option("--tls-key <file>", "the certificate's key")
    .option("--client-ca <file>", "accept reviews only from clients with a certificate from this authority")
    .addOption(new Option("--leader-elect", "run as one of several replicas, on a Lease").conflicts("snapshot"))
    .option("--advertise-address <ip>", "where the other replicas reach this one (default: the address listened on)")
    .option("--namespace <name>", NAMESPACE_HELP)
    .addHelpText(
      "after",
      examples("slotkeeper serve --snapshot examples/cluster", "slotkeeper serve --kubeconfig ~/.kube/config"),
    )
    .action(async (flags) => (await import("./serve/command.ts")).serve(flags, String(version)));

  const maxPods = root
    .command("max-pods")
    .description("show how many pods fit on instance types or NodePools, and recommend a maxPods")
    .argument("[types-or-files...]", "instance types, families, or manifests with NodePools or DaemonSets")
    .option("--node-pool <name>", "only this NodePool; without files, from the current cluster")
    .option("--kubeconfig <file>", "read the NodePools and DaemonSets from this cluster")
    .option("--config <file>", "the YAML config file")
    .option("--all", "show all of a pool's types, and not only the tightest")
    .addOption(new Option("--format <format>", "how to print (default: text)").choices(["text", "json"]))
    .addOption(new Option("-o, --output <format>", "the same as --format").choices(["text", "json"]));
  maxPods
    .optionsGroup("Your pods and nodes:")
    .option("--cpu <quantity>", "each pod's CPU request, as 250m")
    .option("--memory <quantity>", "each pod's memory request, as 512Mi")
    .option(
      "--companions <count>",
      "the companion pods that each one brings, as with an S3 volume",
      wholeNumber(0, 100),
    )
    .option("--branch-eni", "each pod has a security group, and so a branch ENI")
    .option("--ami-family <name>", "for types: AL2023, AL2, Ubuntu, Bottlerocket or Windows");
  addCniOptions(maxPods)
    .optionsGroup("As max-pods-calculator.sh, printing its one number:")
    .option("--instance-type <type>", "the instance type")
    .option("--instance-type-from-imds", "this machine's type, as its firmware states it")
    .option("--cni-version <version>", "the VPC CNI's version; prefixes need 1.9")
    .option("--cni-custom-networking-enabled", "custom networking")
    .option("--cni-prefix-delegation-enabled", "prefix delegation")
    .option("--cni-max-eni <count>", "MAX_ENI", wholeNumber(1, 1000))
    .option("--show-max-allowed", "do not cap at AWS's advice of 110 or 250")
    .addHelpText(
      "after",
      examples(
        "slotkeeper max-pods m7a.medium c6a --prefix-delegation",
        "slotkeeper max-pods t3.small --prefix-delegation --cpu 100m --memory 128Mi",
        "slotkeeper max-pods examples/cluster --node-pool web",
        "slotkeeper max-pods --instance-type m5.large --cni-version 1.19.2",
      ),
    )
    .action(async (words, flags) => (await import("./max-pods/command.ts")).maxPods(words, flags));

  const formats = ["text", "json", "sarif", "github"];
  const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];
  addCniOptions(root.command("check"))
    .description("show what the webhook would deny, warn of and patch in manifests")
    .argument("<paths...>", "files and folders, or - for standard input")
    .addOption(new Option("--format <format>", "the report's format").choices(formats).default("text"))
    .addOption(new Option("-o, --output <format>", "the same as --format").choices(formats))
    .option("--strict", "exit 1 on warnings too, such as for what was not judged")
    .option("--fix", "fix each denied maxPods in its file, in the way that loses least")
    .addOption(new Option("--fix-by <way>", "fix only in this way").choices(["lower", "remove", "narrow"]))
    .option("--exclude <glob>", "files and folders to leave out (repeatable)", repeated)
    .option("--config <file>", "the YAML config file")
    .option("--kubeconfig <file>", "a cluster to read as context (default: none, whatever $KUBECONFIG says)")
    .addOption(
      new Option("--snapshot <path>", "a cluster's saved objects (repeatable)")
        .argParser(repeated)
        .conflicts("kubeconfig"),
    )
    .addHelpText(
      "after",
      `${examples(
        "slotkeeper check examples/manifests",
        "helm template ./chart | slotkeeper check - --prefix-delegation",
        "slotkeeper check deploy --kubeconfig ~/.kube/config --strict",
      )}\n\nExit codes: 0 nothing denied, 1 something denied, 2 unreadable input or wrong usage.`,
    )
    .action(async (paths, flags) => (await import("./check/command.ts")).check(paths, flags, String(version)));

  root
    .command("webhook-config")
    .description("print the webhook configurations for a server at a URL")
    .requiredOption("--url <url>", "where the API server reaches slotkeeper, as https://HOST:PORT")
    .requiredOption("--ca-file <file>", "the authority of the server's certificate")
    .option("--exclude-namespace <names...>", "namespaces whose pods are not sent to slotkeeper")
    .addHelpText(
      "after",
      examples("slotkeeper webhook-config --url https://127.0.0.1:9443 --ca-file certs/ca.crt | kubectl apply -f -"),
    )
    .action(async (flags) => (await import("./webhook-config/command.ts")).webhookConfig(flags));

  const doctor = root
    .command("doctor")
    .description("say why pods are stuck, and draw each node's slots; reads only")
    .argument("[pod]", "only this pod, as NAME or NAMESPACE/NAME")
    .option("-n, --namespace <name>", "only the pods of this namespace")
    .addOption(new Option("-A, --all-namespaces", "the pods of every namespace (the default)").conflicts("namespace"))
    .option("-l, --selector <labels>", "only the pods with these labels, as for kubectl")
    .addOption(new Option("--context <name>", "the kubeconfig's context to use").conflicts("snapshot"))
    .option("--kubeconfig <file>", KUBECONFIG_HELP)
    .addOption(new Option("--snapshot <paths...>", "manifests to use in place of a cluster").conflicts("kubeconfig"))
    .option("--config <file>", "the YAML config file")
    .addOption(new Option("--format <format>", "the report's format").choices(["text", "json"]).default("text"))
    .addOption(new Option("-o, --output <format>", "the same as --format").choices(["text", "json"]))
    .option("--all", "list every pod and node, not only the worst")
    .option("--strict", "exit 1 for a pod that waits for any other reason too")
    .option("--save <file>", "write the fields that were read, as a snapshot for a bug report")
    .option("--stuck-after <seconds>", "how long a pod may wait (default: 60)", wholeNumber(0, 86_400))
    .option("--at <time>", "when the snapshot was taken, as 2026-06-01T12:00:00Z (default: now)");
  addCniOptions(doctor)
    .addHelpText(
      "after",
      `\nExit: 0 healthy, 1 problems found, 2 could not read.\n${examples(
        "slotkeeper doctor",
        "slotkeeper doctor --snapshot examples/incident",
        "slotkeeper doctor -o json | jq '.stuckPods[] | {name, cause, fix}'",
        "slotkeeper doctor web-0 -n shop --context prod",
        "slotkeeper doctor --save cluster.json",
        "kubectl cluster-info dump -A | slotkeeper doctor --snapshot - --all",
      )}`,
    )
    .action(async (pod, flags) => (await import("./doctor/command.ts")).doctor(pod, flags));

  root
    .command("status")
    .description("show whether an install works, its marks, and what enforcing would do; stores nothing")
    .argument("[node]", "only this node's marks and pods")
    .option("--kubeconfig <file>", KUBECONFIG_HELP)
    .option("--context <name>", "the kubeconfig's context to use")
    .option("-n, --namespace <name>", "where it is installed (default: where the webhooks point, else slotkeeper)")
    .option("--config <file>", "the server's config file (default: the install's ConfigMap)")
    .option("--reach", "only check that the API server reaches the webhooks; the default namespace is slotkeeper")
    .option("--port <port>", "the pods' HTTPS port, to name in advice (default: the Deployment's, else 9443)", port)
    .addOption(new Option("--format <format>", "the report's format").choices(["text", "json"]).default("text"))
    .addOption(new Option("-o, --output <format>", "the same as --format").choices(["text", "json"]))
    .addHelpText(
      "after",
      `\nExit: 0 healthy, 1 not healthy, 2 could not tell.\n${examples(
        "slotkeeper status",
        "slotkeeper status ip-10-0-1-7.ec2.internal --context prod",
        "slotkeeper status -o json | jq .preview",
      )}`,
    )
    .action(async (node, flags) => (await import("./status/command.ts")).status(node, flags));

  root
    .command("cleanup")
    .description("remove the webhooks, then every marker and taint, the Secret and the Lease")
    .option("--dry-run", "only say what would be removed")
    .option("--scale-down", "first stop the chart's Deployment, whose replicas would put everything back")
    .option("--remove-roles", "last remove the roles slotkeeper-removal, which helm uninstall leaves")
    .option("--kubeconfig <file>", KUBECONFIG_HELP)
    .option("--context <name>", "the kubeconfig's context to use")
    .option("--namespace <name>", NAMESPACE_HELP)
    .addHelpText(
      "after",
      examples("slotkeeper cleanup --namespace slotkeeper --scale-down", "slotkeeper cleanup --dry-run"),
    )
    .action(async (flags) => (await import("./cleanup/command.ts")).cleanup(flags));

  root
    .command("watchdog")
    .description("lift every mark whenever no replica of `serve --leader-elect` holds the Lease")
    .option("--kubeconfig <file>", KUBECONFIG_HELP)
    .option("--namespace <name>", "where the Lease lives (default: the service account's, else the kubeconfig's)")
    .addHelpText("after", examples("slotkeeper watchdog --namespace slotkeeper"))
    .action(async (flags) => {
      await import("./watchdog/small-heap.ts");
      await (await import("./watchdog/command.ts")).watchdog(flags);
    });

  return root;
}
