// Root's page: `agentuser audit`.

import { button } from "./button.js";
import { age, badge, card, chips, el, empty, heading, keyed, line, table } from "./dom.js";
import { polled } from "./live.js";
import { call } from "./store.js";

const interval = 20_000; // ms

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

const draw = ({ findings, inventory }) => [
  keyed("findings", card("Findings", findings.length ? table(["Severity", "Project", "Check", "Finding"], findings.map(finding)) : empty("Nothing has drifted."))),
  keyed("inventory", card("Inventory", table(["Account", "People", "Folder", "Network", "Secrets", "Last use"], inventory.map(item)))),
];

export function audit(signal) {
  const again = button("Check again", "", () => {}); // every button makes the page ask again
  return [
    heading("Audit", ["The machine itself, compared with the records. ", again]),
    polled(signal, () => call("audit", {}, signal), draw, interval),
  ];
}
