// The log's latest lines, other than those of connections and of sessions, which have lists of their own.

import { badge, clock, el } from "./dom.js";
import { listCard, projectCell } from "./list.js";
import { state } from "./store.js";

export function activityCard(project) {
  const row = (a) =>
    el("tr",
      el("td.muted", clock(a.time)),
      el("td", badge(a.kind, ["guard", "limit"].includes(a.kind) ? "warn" : "")),
      projectCell(project, a),
      el("td", a.human),
      el("td.wide", a.summary));
  return listCard("Recent activity", ["When", "Kind", !project && "Project", "Person", "What"],
    state.recent && (state.recent.activity ?? []).map(row), "Nothing else has happened lately.");
}
