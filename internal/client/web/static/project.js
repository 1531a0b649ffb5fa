// The page of one project.

import { activityCard } from "./activity.js";
import { age, badge, el, failure, heading, keyed, plural, size } from "./dom.js";
import { hostsCard } from "./hosts.js";
import { listCard } from "./list.js";
import { live, polled } from "./live.js";
import { reachCard } from "./reach.js";
import { runsCard, sessionsCard } from "./sessions.js";
import { call, state } from "./store.js";

const reachInterval = 5000; // ms
const draftsInterval = 15_000; // each is compared with the project, which takes time

function draftsCard(project, drafts) {
  const row = (d) =>
    keyed(d.name, el("tr",
      el("td", el("a", { href: `#draft/${project}/${d.name}` }, d.name)),
      el("td.wide", d.problem ?? [plural(d.changed, "changed file"), d.commits > 0 && `, ${plural(d.commits, "commit")}`]),
      el("td", d.sessions > 0 && badge(plural(d.sessions, "session"), "good")),
      el("td.muted", size(d.size)),
      el("td.muted", age(d.created))));
  return listCard("Drafts", ["Name", "Changes", "", "Size", "Age"], (drafts ?? []).map(row),
    ["No drafts. Let an agent work on a copy with ", el("code", `ssh agent-${project}+fix@localhost claude`)]);
}

export function project(signal, name) {
  const lastOf = (...kinds) => state.recent?.activity?.find((a) => kinds.includes(a.kind))?.time;
  const draftsHint = () => [lastOf("draft"), state.recent?.runs?.[0]?.id, state.sessions.filter((s) => s.project === name).length].join();
  const hosts = hostsCard(name);
  const body = el("div",
    live(el("div"), ["tick"], () => [state.recent?.failures?.map(failure), sessionsCard(name), hosts()], signal),
    polled(signal, () => call("drafts", name, signal), (drafts) => draftsCard(name, drafts), draftsInterval, draftsHint),
    polled(signal, () => call("project", name, signal), reachCard, reachInterval, () => lastOf("policy", "secret", "share")),
    live(el("div"), ["tick"], () => [runsCard(name), activityCard(name)], signal));
  return [heading(name, el("code", `ssh agent-${name}@localhost`)), body];
}
