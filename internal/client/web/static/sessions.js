// The sessions that are running, and those that have ended lately.

import { button } from "./button.js";
import { confirm } from "./confirm.js";
import { age, badge, clock, el, keyed, line, plural, size } from "./dom.js";
import { listCard, projectCell, projectLink } from "./list.js";
import { call, state } from "./store.js";

const runLink = (s) => el("a", { href: `#run/${s.project}/${s.id}`, title: `Session ${s.id}` }, el("code", line(s.command)));

async function stop(s) {
  const agreed = s.human === state.viewer.name || await confirm({
    title: `Stop ${s.human}'s session?`,
    body: [el("p", el("code", line(s.command))), el("p", `It has run in ${s.project} for ${age(s.started)}. All its processes will end.`)],
    action: "Stop",
  });
  if (!agreed) return;
  const stopped = await call("stop", s.id);
  return stopped.length ? `Stopped ${stopped.join(", ")}` : "No session was running.";
}

const usage = (u) => `${size(u.memory)}, ${u.cpu_seconds.toFixed(1)} s CPU, ${plural(u.processes, "task")}`;

export function sessionsCard(project) {
  const known = !state.problem;
  const row = (s) =>
    keyed(s.id, el("tr",
      el("td", known ? badge(s.state, s.state === "running" ? "good" : "") : badge("unknown", "warn")),
      el("td", projectLink(s.project, s.draft)),
      el("td.wide", runLink(s), s.outdated && el("span.why", "runs on an older agentuser")),
      el("td", s.human),
      el("td.muted", known && age(s.started)),
      el("td.muted", known && s.usage && usage(s.usage)),
      el("td.actions", known && button("Stop", "bad", () => stop(s)))));
  return listCard("Sessions", ["State", "Project", "Command", "Person", "Age", "Project's use", ""],
    state.heard && state.sessions.filter((s) => !project || s.project === project).map(row),
    ["Nothing is running. Start an agent with ", el("code", `ssh agent-${project ?? "NAME"}@localhost claude`)]);
}

export function runsCard(project) {
  const row = (r) =>
    keyed(r.id, el("tr",
      el("td.muted", clock(r.ended)),
      el("td", badge(`status ${r.status}`, r.status === 0 ? "good" : "warn")),
      projectCell(project, r),
      el("td.wide", runLink(r), r.draft && el("span.why", `in the draft ${r.draft}`), r.reason && el("span.why", line(r.reason))),
      el("td", r.human)));
  return listCard("Recent runs", ["Ended", "Result", !project && "Project", "Command", "Person"],
    state.recent && (state.recent.runs ?? []).map(row), "No session has ended lately.");
}
