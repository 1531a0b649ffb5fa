// The page of a run: its report, the protected files that wait, and its diff.

import { card, el, heading } from "./dom.js";
import { draftReview } from "./draft.js";
import { polled } from "./live.js";
import { review, sessionsIn } from "./review.js";
import { call, changed, changes, manages } from "./store.js";

const whileRunning = 10_000; // ms between two reports

const sections = (report) =>
  el("dl.report", report.sections.map(({ label, lines }) => [el("dt", label), el("dd", lines.map((text) => el("span", text)))]));

function diff(signal, { project, draft, checkpoint }) {
  if (draft) return draftReview(signal, project, draft);
  if (!checkpoint) return el("p.muted", "There is no checkpoint from before this run, so it has no diff and cannot be undone.");
  const title = `The project now, against checkpoint ${checkpoint} from before the run`;
  return review(signal, { source: "since", subject: { project, checkpoint }, title, nothing: "No file differs." });
}

const waiting = (signal, { project }) =>
  review(signal, { source: "waiting", subject: { project }, title: "Protected files that wait for you", nothing: "No changes to protected files wait." });

export function run(signal, project, id) {
  const [waits, diffs] = [el("div"), el("div")];
  let [latest, all, actions] = [undefined, false, 0];

  // Each is added once, and then keeps itself current.
  function addDiffs() {
    if (!latest) return;
    if (!diffs.firstChild) diffs.append(diff(signal, latest));
    if (!waits.firstChild && latest.waiting && !latest.draft && manages(latest.project)) waits.append(waiting(signal, latest));
  }
  changes.addEventListener("change", ({ detail }) => {
    if (detail === "reviewed") actions++;
    addDiffs();
  }, { signal });

  async function load() {
    const report = await call("review/report", { id, all }, signal);
    if (report.project !== project) throw { message: `${id} is a session of ${report.project}, not of ${project}` };
    latest = report;
    addDiffs();
    return latest;
  }
  const toggle = el("button.plain", { onclick: () => {
    all = !all;
    toggle.textContent = all ? "Shorten the lists" : "Show whole lists";
    changed("tick");
  } }, "Show whole lists");
  // A draft's report is a comparison too, and is not asked for by the clock.
  const hint = () => [sessionsIn(project), all, actions, latest?.running && !latest.draft && Math.floor(Date.now() / whileRunning)].join();

  return [
    heading([el("a", { href: `#project/${project}` }, project), ` / ${id}`], ["What the session did, as ", el("code", `agentuser report ${id}`), " gives it. ", toggle]),
    polled(signal, load, (report) => card("Report", sections(report)), Infinity, hint),
    waits,
    diffs,
  ];
}
