// The four pages. Each takes a signal that aborts when the viewer leaves it.

import { age, badge, card, chips, el, empty, failure, fill, heading, line, plural, size, table } from "./dom.js";
import { activityCard, connectionsCard, live, sessionsCard } from "./live.js";
import { call, changes, state } from "./store.js";

// fetched shows what draw makes of a request, and calls again when one of parts changes.
function fetched(name, args, draw, parts = [], signal) {
  const node = el("div", el("p.empty", "Loading…"));
  const load = () => call(name, args).then(draw, failure).then((content) => fill(node, content));
  changes.addEventListener("change", (event) => parts.includes(event.detail) && load(), { signal });
  load();
  return node;
}

const liveCards = (project, signal) => [
  live(el("div"), ["sessions"], () => sessionsCard(project), signal),
  live(el("div"), ["connections", "projects", "viewer"], () => connectionsCard(project), signal),
  live(el("div"), ["activity"], () => activityCard(project), signal),
];

export function overview(signal) {
  const figure = (n, noun, tone = "") => el(`div.figure.${n ? tone : ""}`, el("strong", n), noun + (n === 1 ? "" : "s"));
  const figures = () => {
    const connections = [...state.connections.values()];
    return [
      figure(state.projects.length, "project"),
      figure(state.sessions.length, "live session", "good"),
      figure(connections.filter((c) => c.allowed).length, "allowed host"),
      figure(connections.filter((c) => !c.allowed).length, "refused host", "bad"),
    ];
  };
  return [
    heading("Overview", "What your agents are doing, as it happens."),
    live(el("div.figures"), ["projects", "sessions", "connections"], figures, signal),
    liveCards(null, signal),
  ];
}

function reach(d) {
  const paths = (access) => d.files.filter((f) => f.access === access).map((f) => f.path);
  const covered = (kind) => d.covers.filter((c) => c.kind === kind).map((c) => c.path.slice(d.dir.length + 1));
  const fact = (label, list, before) => (list.length > 0 || before) && [el("dt", label), el("dd", before, chips(list))];
  const { memory, cpus, processes, disk } = d.limits;
  return [
    d.warnings.map((message) => failure({ message })),
    card("What the agent can reach", el("dl",
      fact("Writes", paths("write")),
      fact("Reads", paths("read"), el("span.muted", "system folders")),
      fact("Devices", paths("device")),
      fact("Hidden", covered("hide")),
      fact("Protected", covered("read-only")),
      fact("Network", d.network.allow, badge(d.network.mode, d.network.mode === "public" ? "warn" : "good")),
      fact("Downloads only", [...(d.network.read_only ?? []), ...(d.network.downloads ?? []).map((place) => place.host + place.path)]),
      fact("Denied", d.network.deny),
      d.git.push && !d.git.push.includes("*") && fact("Pushes", d.git.push, el("span.muted", d.git.push.length ? "over HTTPS, only to" : "none over HTTPS")),
      fact("Denied commands", [...(d.commands.deny ?? []), ...(d.commands.forbidden ?? [])]),
      fact("Secrets", d.secrets),
      fact("People", [d.owner, ...d.members]),
      fact("Sessions", Object.keys(d.session).filter((option) => d.session[option])),
      fact("Limits", [memory && `${size(memory)} memory`, cpus && plural(cpus, "CPU"), processes && plural(processes, "task"), disk && `${size(disk)} disk`].filter(Boolean)))),
  ];
}

function drafts(project, list) {
  const row = (d) =>
    el("tr",
      el("td", el("a", { href: `#draft/${project}/${d.name}` }, d.name)),
      el("td.wide", d.problem ?? [plural(d.changed, "changed file"), d.commits > 0 && `, ${plural(d.commits, "commit")}`]),
      el("td", d.sessions > 0 && badge(plural(d.sessions, "session"), "good")),
      el("td.muted", size(d.size)),
      el("td.muted", age(d.created)));
  return card("Drafts", list?.length
    ? table(["Name", "Changes", "", "Size", "Age"], list.map(row))
    : empty("No drafts. Let an agent work on a copy with ", el("code", `ssh agent-${project}+fix@localhost claude`)));
}

export function project(signal, name) {
  const [sessions, ...rest] = liveCards(name, signal);
  return [
    heading(name, el("code", `ssh agent-${name}@localhost`)),
    fetched("project", name, reach, ["policy"], signal),
    sessions,
    fetched("drafts", name, (list) => drafts(name, list)),
    rest,
  ];
}

export function audit() {
  const finding = (f) =>
    el("tr",
      el("td", badge(f.severity, { critical: "bad", warning: "warn" }[f.severity])),
      el("td", f.project || "machine"),
      el("td.muted", f.check),
      el("td.wide", line(f.message), el("span.why.block", line(f.remedy))));
  const item = (p) =>
    el("tr",
      el("td", el("a", { href: `#project/${p.project}` }, p.account)),
      el("td", [p.owner, ...(p.members ?? [])].join(", ")),
      el("td.wide", el("code", line(p.dir))),
      el("td", p.network_mode),
      el("td", chips(p.secrets ?? [])),
      el("td.muted", p.last_use ? `${age(p.last_use)} ago` : "never"));
  return [
    heading("Audit", "The machine itself, compared with the records."),
    fetched("audit", {}, ({ findings, inventory }) => [
      card("Findings", findings.length ? table(["Severity", "Project", "Check", "Finding"], findings.map(finding)) : empty("Nothing has drifted.")),
      card("Inventory", table(["Account", "People", "Folder", "Network", "Secrets", "Last use"], inventory.map(item))),
    ]),
  ];
}
