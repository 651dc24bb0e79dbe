/** These repeat only what a pod asks of a node. A kubelet or a driver may repeat a mount's options. */
const PLANNERS = /scheduler|karpenter|autoscaler|eks-auto-mode/;

/** A URL's user and password, with or without a scheme. An image's digest looks alike. */
const LOGIN = /(?<=:\/\/)[^\s"']{1,512}@(?!sha256:)|(?<![^\s"'(=])[\w.-]{1,64}:(?!\/\/)[^\s"']{1,512}@(?!sha256:)/g;
const QUERY = /(?<=:\/\/[^\s"'?]{1,512}\?)[^\s"']+/g;
/** A name and its value, as an option, a flag or a field of JSON. */
const SETTING =
  /(?<![\w.-])([\w.-]{1,128})(=| = |\\?": ?(?=\\?")|(?<=--[\w-]+|password:) (?!-))(\\".*?\\"|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"']+)/gi;
/** What the kubelet, the runtime and gRPC say of a failure in that form. */
const TELLING = /^(code|desc|err|error|reason|message|msg|container|pod|type|name|volumes|NetworkReady)$/i;

const MOST_NESTED = 4;

function withoutValues(text: string, depth = 0): string {
  return text.replace(SETTING, (_, name: string, sign: string, value: string) => {
    const mark = /^\\?"|^'/.exec(value)?.[0] ?? "";
    const isTelling = TELLING.test(name) && depth < MOST_NESTED;
    return name + sign + (isTelling ? withoutValues(value, depth + 1) : `${mark}***${mark}`);
  });
}

/** A component's message without the logins and the values of settings that it quotes. Reports get passed around. */
export function discreet(by: string, message: string): string {
  const text = message.replace(LOGIN, "***@").replace(QUERY, "***");
  return PLANNERS.test(by) ? text : withoutValues(text);
}
