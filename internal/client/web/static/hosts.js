// The hosts that agents have tried, each with the verdict of the project's present rules.

import { button } from "./button.js";
import { badge, clock, el, empty, keyed, line, plural } from "./dom.js";
import { listCard, projectCell } from "./list.js";
import { call, changed, manages, state } from "./store.js";

const fewHosts = 20; // that a project's page shows until it is asked for all
const tones = { allowed: "good", "downloads only": "good", refused: "bad" };

function ruleButton(h) {
  const [label, tone, request, rule] = h.allow ? ["Allow", "good", "allow", h.allow] : ["Refuse", "bad", "revoke", h.revoke];
  return rule && manages(h.project) && button(label, tone, async () => {
    const { done, notes = [] } = await call(request, { project: h.project, hosts: [rule] });
    return [done.map((text) => el("p", text)), notes.map((text) => el("p.warning", text))];
  });
}

function reasons(h) {
  const rule = h.allow ?? h.revoke;
  const namesIt = !rule || rule === h.dest || h.dest.startsWith(`${rule}:`);
  return [h.why, !namesIt && `the rule is ${rule}`, h.lastly && `last attempt: ${line(h.lastly)}`].filter(Boolean).join("; ");
}

function row(project, h) {
  const known = !state.problem;
  return keyed(`${h.project} ${h.dest}`, el("tr",
    el("td.verdict", known ? badge(h.state, tones[h.state] ?? "warn") : badge("unknown", "warn")),
    projectCell(project, h),
    el("td.wide", el("code", h.dest), el("span.why", known && reasons(h))),
    el("td.muted", { title: "At least so many attempts" }, `${h.count}×`),
    el("td.muted", clock(h.last)),
    el("td.actions", known && ruleButton(h))));
}

// hostsCard returns the function that draws the card, which remembers whether it has been unfolded.
export function hostsCard(project) {
  let showsAll = !project; // the overview's list is cut short already
  const toggle = () => {
    showsAll = !showsAll;
    changed("tick");
  };
  return () => {
    const hosts = state.recent?.hosts ?? [];
    const total = Object.values(state.recent?.states ?? {}).reduce((sum, n) => sum + n, 0);
    // They are chosen by their last attempt but ordered by their first, so that they do not change places.
    const shown = hosts.slice(0, showsAll ? Infinity : fewHosts).sort((a, b) => new Date(b.first) - new Date(a.first));
    return listCard("Connections", ["Now", !project && "Project", "Destination", "Times", "Last", ""],
      state.recent && shown.map((h) => row(project, h)), "No agent has tried to connect anywhere lately.",
      project && total > fewHosts && empty(el("button", { onclick: toggle }, showsAll ? "Show fewer" : `Show all ${total}`)),
      !project && total > shown.length && empty(`The projects' own pages have ${plural(total - shown.length, "more host")}.`));
  };
}
