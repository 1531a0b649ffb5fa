// What a project's next session can reach: the page's form of `agentuser show`.

import { badge, card, chips, el, failure, keyed, plural, size } from "./dom.js";

export function reachCard(d) {
  const paths = (access) => d.files.filter((f) => f.access === access).map((f) => f.path);
  const covered = (kind) => d.covers.filter((c) => c.kind === kind).map((c) => c.path.slice(d.dir.length + 1));
  const fact = (label, list, before) => (list.length > 0 || before) && [el("dt", label), el("dd", before, chips(list))];
  const { mode, allow, read_only: readOnly, downloads, deny } = d.network;
  const online = mode !== "none";
  const { checkpoint, ...switches } = d.session;
  const { memory, cpus, processes, disk } = d.limits;
  return [
    d.warnings.map((message) => failure({ message })),
    keyed("reach", card("What the agent can reach", el("dl",
      fact("Writes", paths("write")),
      fact("Reads", paths("read"), el("span.muted", "system folders")),
      fact("Devices", paths("device")),
      fact("Hidden", covered("hide")),
      fact("Protected", covered("read-only")),
      fact("Network", online ? allow : [], badge(mode, mode === "public" ? "warn" : "good")),
      online && fact("Downloads only", [...(readOnly ?? []), ...(downloads ?? []).map((place) => place.host + place.path)]),
      fact("Denied", deny),
      d.git.push && !d.git.push.includes("*") && fact("Pushes", d.git.push, el("span.muted", d.git.push.length ? "over HTTPS, only to" : "none over HTTPS")),
      fact("Denied commands", [...(d.commands.deny ?? []), ...(d.commands.forbidden ?? [])]),
      fact("Secrets", d.secrets),
      fact("People", [d.owner, ...d.members]),
      fact("Sessions", [...Object.keys(switches).filter((name) => switches[name]), `checkpoint: ${checkpoint}`]),
      fact("Limits", [memory && `${size(memory)} memory`, cpus && plural(cpus, "CPU"), processes && plural(processes, "task"), disk && `${size(disk)} disk`].filter(Boolean))))),
  ];
}
