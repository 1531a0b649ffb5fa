// The page of a draft.

import { badge, card, chips, el, empty, failure, heading, line, plural, table } from "./dom.js";
import { polled } from "./live.js";
import { call } from "./store.js";

const openFiles = 30; // further files are drawn when they are opened
const filesAtMost = 2000;

function patch(text) {
  const tones = { "+": "added", "-": "removed", "@": "hunk" };
  return el("pre", text.replace(/\n$/, "").split("\n").map((row) => el(`span.${tones[row[0]] ?? ""}`, row || " ")));
}

function changedFile(c, index) {
  const side = (s) => s && [s.kind, s.target ? `to ${line(s.target)}` : s.mode].join(" ");
  const notes = [
    c.conflict && el("p.failure", `Conflict: ${c.conflict}`),
    c.left_out && el("p.note", `Never applied: ${c.left_out}`),
    side(c.old) !== side(c.new) && (!c.patch || (c.old && c.new)) && el("p.note", [side(c.old), side(c.new)].filter(Boolean).join(" → ")),
    (c.binary || c.no_patch) && el("p.note", c.no_patch ?? "Binary file"),
  ];
  const node = el("details.card.file",
    el("summary",
      badge(c.status, { added: "good", deleted: "bad" }[c.status]),
      el("code", c.from && `${line(c.from)} → `, line(c.path)),
      c.runs && badge("can run on your side", "warn"),
      c.conflict && badge("conflict", "bad"),
      c.merged && badge("will be merged", "warn"),
      el("span.counts", c.insertions && el("ins", `+${c.insertions}`), c.deletions && el("del", `−${c.deletions}`))));
  node.addEventListener("toggle", () => node.append(el("div", notes, c.patch && patch(c.patch))), { once: true });
  node.open = index < openFiles;
  return node;
}

export function draft(signal, project, name) {
  const draw = ({ changes, ignored = [], ignored_deletions: deletions = [], commits, notes = [] }) => [
    notes.map((message) => failure({ message })),
    deletions.length > 0 && card("Git-ignored files that would be deleted from the project", chips(deletions.map((fold) => fold.path))),
    commits && card(plural(commits.count, "commit"), table(["Commit", "Subject", "Author"], commits.newest.map((c) =>
      el("tr", el("td", el("code", c.id.slice(0, 10))), el("td.wide", line(c.subject)), el("td.muted", line(c.author)))))),
    changes?.length ? changes.slice(0, filesAtMost).map(changedFile) : empty("The draft's files are the same as the project's."),
    changes?.length > filesAtMost && empty(`${plural(changes.length - filesAtMost, "more change")}: see `, el("code", `agentuser draft diff ${project} ${name}`)),
    ignored.length > 0 && empty(`${plural(ignored.reduce((sum, fold) => sum + fold.files, 0), "file")} that git ignores, in `, chips(ignored.map((fold) => fold.path))),
  ];
  return [
    heading([el("a", { href: `#project/${project}` }, project), ` + ${name}`], ["Bring these changes in with ", el("code", `agentuser draft apply ${project} ${name}`)]),
    polled(signal, () => call("diff", { project, draft: name }, signal), draw, Infinity),
  ];
}
